"""Rule 10: which gates may be written, and in what order."""

from playbooks import control_plane
from playbooks.safety.verdicts import Moment, NotYet, Refusal, Verdict
from playbooks.steps.base import Step
from playbooks.steps.gates import RollBack, WriteGates
from playbooks.text import listing

_SOURCES = {"pods", "nodes", "csinodes", "leases"}


def file_is_as_diffed(step: Step, moment: Moment) -> Verdict:
    if not isinstance(step, WriteGates):
        return None
    if (current := step.current(moment.fresh)) is None:
        return NotYet(7, f"{step.target} could not be read")
    if current.content != step.file.content:
        return Refusal(8, f"{step.target} has changed since the diff was made", "Look at it.")
    return None


def only_gates_that_work(step: Step, moment: Moment) -> Verdict:
    if not isinstance(step, WriteGates) or isinstance(step, RollBack):
        return None
    fresh, file = moment.fresh, step.file
    if not fresh.offline and (unread := sorted(_SOURCES - fresh.cluster.covered)):
        reason = f"the cluster's {listing(unread)} could not be read"
        return NotYet(7, reason) if fresh.may_clear else Refusal(7, reason, "Run volmedic doctor.")
    if (version := control_plane.version_of(fresh, file)) is None:
        return Refusal(
            10, f"nothing says the version of {step.target}", "Pass --kubernetes-version."
        )
    before = control_plane.faults(fresh, file, file.settings.gates, version)
    after = control_plane.faults(fresh, file, step.after.settings.gates, version)
    if new := [fault for fault in after if fault not in before]:
        order = (
            "The order is: driver, controller managers, each kubelet after a drain, then the rest."
        )
        return Refusal(10, "; ".join(new), order)
    return None


def standbys_before_the_leader(step: Step, moment: Moment) -> Verdict:
    fresh = moment.fresh
    if not isinstance(step, WriteGates) or isinstance(step, RollBack) or not step.needs:
        return None
    if fresh.offline or not fresh.cluster.covered >= _SOURCES:
        return None
    if (current := step.current(fresh)) and current.rivals:
        rivals = listing(current.rivals)
        return Refusal(10, f"the kubelet also loads {rivals}, which may win", "Move it out first.")
    if step.node is None:
        return Refusal(
            10,
            f"no controller manager's pod can be matched to the host of {step.target}",
            "Use --ssh with the node's name; or --offline, if no kubelet watches this file.",
        )
    every = control_plane.managers(fresh)
    behind = [
        each.pod.node
        for each in every
        if each.pod.node not in (step.node, *moment.patched)
        and each.pod.ready
        and fresh.responsive(each.pod.node)
        and any(each.gates.get(name) != value for name, value in step.changes.items())
    ]
    if behind and any(each.leads for each in every if each.pod.node == step.node):
        hint = "Give each of them with --ssh too; they are patched first."
        return Refusal(
            10, f"{step.node} leads, and would hand over to {listing(behind)}, unpatched", hint
        )
    return None
