"""Rule 6: when a disk may be deleted. And when what was deleted or stopped may come back."""

from cloud.model import Hold, SnapshotState
from playbooks.ownership import Kin, kinship, reason_to_keep
from playbooks.safety.verdicts import Moment, Refusal, Verdict
from playbooks.steps.base import Step
from playbooks.steps.machines import StartInstance
from playbooks.steps.volumes import DeleteDisk, RestoreDisk, TowardsDeletion

_KEPT = "It is kept."


def only_unused_duplicates_and_orphans(step: Step, moment: Moment) -> Verdict:
    fresh = moment.fresh
    if not isinstance(step, TowardsDeletion) or not fresh.knows_use:
        return None
    if (disk := fresh.disk(step.ref)) is None:
        return None
    if reason := reason_to_keep(fresh, disk):
        return Refusal(6, reason, _KEPT)
    found = kinship(fresh, disk)
    if found.kin is not step.kin:
        return Refusal(6, found.why, _KEPT)
    if (disk.unique_id, disk.created) != (step.disk.unique_id, step.disk.created):
        return Refusal(6, "another disk now has its name", _KEPT)
    if step.kin is not Kin.DUPLICATE and fresh.target_disk != step.ref:
        return Refusal(6, "an orphan is deleted only by its id", _KEPT)
    return None


def snapshot_before_delete(step: Step, moment: Moment) -> Verdict:
    if not isinstance(step, DeleteDisk) or moment.fresh.disk(step.ref) is None:
        return None
    snapshot = step.snapshot(moment.fresh)
    if snapshot is None or snapshot.state is not SnapshotState.COMPLETE:
        return Refusal(6, "no complete snapshot holds the disk as it is now", _KEPT)
    return None


def restore_overwrites_nothing(step: Step, moment: Moment) -> Verdict:
    if isinstance(step, RestoreDisk) and moment.fresh.disk(step.ref):
        return Refusal(6, f"a disk named {step.name} exists", "Restore the snapshot by hand.")
    return None


def start_brings_back_no_writer(step: Step, moment: Moment) -> Verdict:
    fresh = moment.fresh
    if not isinstance(step, StartInstance) or (vm := fresh.vm(step.vm)) is None:
        return None
    for disk, link in vm.links.items():
        chain = fresh.inventory.chains.get(disk)
        wanted = chain and any(pod.live and pod.node != step.place.node for pod in chain.pods)
        if wanted or link.state is not Hold.ATTACHED:
            hint = f"Free it first: volmedic fix {disk.id}"
            return Refusal(2, f"{step.name} still holds {disk.name}, which is moving away", hint)
    return None
