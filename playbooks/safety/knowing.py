"""Rules 7 and 8: a step rests only on what was read, and on the machine it was planned for."""

from cloud.dialects import DIALECTS
from cloud.model import Hold
from playbooks.lost_disk import suspects
from playbooks.safety.detaching import site_pulled_from
from playbooks.safety.verdicts import Moment, NotYet, Refusal, Verdict
from playbooks.steps.base import Step
from playbooks.steps.cluster import DeletePod, ForceDeletePod, NodeStep, RemoveAttachment
from playbooks.steps.machines import VmStep
from playbooks.steps.vm_repairs import DropDeletedDisks
from playbooks.steps.volumes import DeleteDisk, TowardsDeletion
from playbooks.survey import USE_SOURCES, Survey
from playbooks.text import listing


def unread_is_unknown(step: Step, moment: Moment) -> Verdict:
    fresh = moment.fresh
    if not (unknown := _unknown(step, fresh)):
        return None
    reason = f"{unknown} could not be read"
    if fresh.may_clear:
        return NotYet(7, reason)
    return Refusal(7, reason, "Run volmedic doctor.")


def _unknown(step: Step, fresh: Survey) -> str | None:
    if not (step.reads or step.reads_vms or isinstance(step, NodeStep)):
        return None
    if missing := sorted((USE_SOURCES | {"leases"}) - fresh.cluster.covered):
        return f"the cluster's {listing(missing)}"
    if not fresh.cluster.whole:
        return "the other namespaces"
    for disk in step.reads:
        if fresh.disk(disk) is None and not fresh.is_gone(disk):
            return disk.name
    if isinstance(step, TowardsDeletion) and (blind := _unread_lister(step, fresh)):
        return blind
    for vm in step.reads_vms:
        # One that shows no power state, as a failed one may not, counts as running.
        if fresh.vm(vm) is None and not fresh.is_gone(vm):
            return vm.name
    if (site := site_pulled_from(step, fresh)) and site.hold is Hold.UNKNOWN:
        return f"the VM of {site.label}"
    if isinstance(step, RemoveAttachment) and step.disk is None:
        return f"the VM of {step.where}" if suspects(fresh, step.attachment) is None else None
    return None


def _unread_lister(step: TowardsDeletion, fresh: Survey) -> str | None:
    """Where a disk can say Unattached while a VM lists it, every node's VM must be known."""
    if not fresh.view(step.ref).proven:
        return "the cluster's own account"
    vms = fresh.inventory.vm_of.values() if DIALECTS[step.cloud].whole_vm_updates else ()
    unread = (
        vm for vm in vms if vm.cloud == step.cloud and not (fresh.vm(vm) or fresh.is_gone(vm))
    )
    return next((vm.name for vm in unread), None)


def absence_needs_two_reads(step: Step, moment: Moment) -> Verdict:
    """The clouds' reads lag their writes."""
    if _absent(step, moment.fresh) and not (moment.earlier and _absent(step, moment.earlier)):
        return NotYet(7, "a second read must agree that the disk is not there")
    return None


def _absent(step: Step, survey: Survey) -> bool:
    """Whether the step rests on a disk being absent, and this survey shows it so."""
    if isinstance(step, DeleteDisk):
        return survey.disk(step.ref) is not None and not survey.holders(step.ref)
    if isinstance(step, DropDeletedDisks):
        return all(map(survey.is_gone, step.disks))
    if isinstance(step, RemoveAttachment) and step.disk is None:
        return suspects(survey, step.attachment) == []
    if isinstance(step, RemoveAttachment | DeletePod) and not isinstance(step, ForceDeletePod):
        site = site_pulled_from(step, survey)
        return site is not None and site.hold in (Hold.DETACHED, Hold.ATTACHING)
    return False


def same_machine_as_planned(step: Step, moment: Moment) -> Verdict:
    if not isinstance(step, VmStep | NodeStep):
        return None
    place, inventory = step.place, moment.fresh.inventory
    node, vm = inventory.nodes.get(place.node or ""), moment.fresh.vm(place.vm)
    renamed = node and (node.uid, inventory.vm_of.get(node.name, place.vm)) != (
        place.node_uid,
        place.vm,
    )
    if renamed or (vm and vm.unique_id != place.vm_uid):
        return Refusal(8, f"{place.label} is now another machine", "Diagnose again.")
    return None
