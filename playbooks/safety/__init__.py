"""The safety rules. Each is asked when a step is reached, about a fresh survey.

Rules 9, 11 and 12 (the audit record, observed success, the lock) are the runner's own.
"""

from dataclasses import dataclass

from playbooks.policy import Permission
from playbooks.safety import deleting, detaching, gates, knowing
from playbooks.safety.verdicts import Moment, Needs, NotYet, Refusal, Rule
from playbooks.steps.base import Step

RULES: tuple[Rule, ...] = (
    detaching.never_from_a_node_that_vouches,
    detaching.fence_a_possible_writer,
    detaching.stop_only_unready_workers,
    detaching.only_our_data_disks,
    detaching.gentle_before_hard,
    detaching.attachment_stays_until_detached,
    deleting.only_unused_duplicates_and_orphans,
    deleting.snapshot_before_delete,
    deleting.restore_overwrites_nothing,
    deleting.start_brings_back_no_writer,
    gates.file_is_as_diffed,
    gates.only_gates_that_work,
    gates.standbys_before_the_leader,
    knowing.unread_is_unknown,
    knowing.absence_needs_two_reads,
    knowing.same_machine_as_planned,
)
# In a network split every node looks dead, so these are never given for a whole cluster.
_FOR_A_NAMED_TARGET = (Permission.STOP_INSTANCE, Permission.UNFENCED, Permission.RESTART_DRIVER)


@dataclass(frozen=True)
class Judgement:
    needs: tuple[Permission, ...]
    warnings: tuple[str, ...]
    refusals: tuple[Refusal, ...]
    delays: tuple[NotYet, ...]


def judge(step: Step, moment: Moment) -> Judgement:
    by_rule = {rule: verdict for rule in RULES if (verdict := rule(step, moment))}
    verdicts = list(by_rule.values())
    if unread := by_rule.get(knowing.unread_is_unknown):
        # It stops the write by itself, and another refusal may only be an effect of the gap.
        verdicts = [each for each in verdicts if each is unread or not isinstance(each, Refusal)]
    added = [each for each in verdicts if isinstance(each, Needs)]
    return Judgement(
        needs=tuple(dict.fromkeys([*step.needs, *(each.permission for each in added)])),
        warnings=tuple(each.reason for each in added),
        refusals=tuple(each for each in verdicts if isinstance(each, Refusal)),
        delays=tuple(each for each in verdicts if isinstance(each, NotYet)),
    )


def needing_a_named_target(needs: tuple[Permission, ...]) -> list[Permission]:
    return [each for each in needs if each in _FOR_A_NAMED_TARGET]
