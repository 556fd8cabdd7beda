"""Rules 1 to 5: when a disk may be taken from a machine."""

from datetime import timedelta

from cloud.dialects import parse_vm
from cloud.model import Hold, Power
from playbooks.inventory import Chain
from playbooks.lost_disk import suspects
from playbooks.policy import Permission
from playbooks.safety.verdicts import Moment, Needs, NotYet, Refusal, Verdict
from playbooks.site import Site
from playbooks.steps.base import Step
from playbooks.steps.cluster import (
    DeletePod,
    ForceDeletePod,
    NodeStep,
    ReleaseDisks,
    RemoveAttachment,
    RemoveFinalizer,
)
from playbooks.steps.machines import Detach, ForceDetach, StopInstance
from playbooks.steps.vm_repairs import DropDeletedDisks
from playbooks.survey import Survey
from playbooks.text import listing, span

# These speak for the kubelet, and so free every disk of the pod.
_OVERRIDES = (ForceDeletePod, ReleaseDisks)
_DRIVERS_CHANCE = timedelta(seconds=3)


def site_pulled_from(step: Step, survey: Survey) -> Site | None:
    """Where the step takes a disk from, if it counts as a detach."""
    if not isinstance(step, Detach | NodeStep) or step.disk is None:
        return None
    chain = survey.inventory.chains.get(step.disk) or Chain(step.disk)
    if isinstance(step, Detach):
        return survey.site_at(chain, step.vm)
    return survey.site_on(chain, step.where)


def never_from_a_node_that_vouches(step: Step, moment: Moment) -> Verdict:
    site = site_pulled_from(step, moment.fresh)
    if site is None or not site.attended:
        return None
    if isinstance(step, _OVERRIDES):
        return Refusal(1, f"{site.label} is Ready, so its kubelet decides", "Diagnose again.")
    if not (site.users or site.in_use) or site.hold is Hold.UNKNOWN:
        return None
    # Kubelets list a disk before it arrives.
    if site.hold is Hold.DETACHED or (site.hold is Hold.ATTACHING and site.users):
        running = [pod.key for pod in site.users if pod.mounted]
        if not running or isinstance(step, DeletePod):
            return None
        return Refusal(1, f"{listing(running)} runs on {site.label}", "Delete the pod first.")
    if site.users:
        return Refusal(
            1,
            f"{site.label} is Ready, and {listing(p.key for p in site.users)} there uses the disk",
            f"To move the disk, cordon {site.label} and delete that pod.",
        )
    return Refusal(1, f"{site.label} is Ready, and lists the disk as in use", "Diagnose again.")


def fence_a_possible_writer(step: Step, moment: Moment) -> Verdict:
    site = site_pulled_from(step, moment.fresh)
    if site is None or site.power.fenced:
        return None
    if site.hold is Hold.BUSY:
        why = "the cloud says that the disk is busy, so it is still mounted"
    elif site.attended or not (site.hold.held or isinstance(step, _OVERRIDES)):
        return None
    elif site.node is None:
        why = "it is no node of this cluster, so nothing vouches for it"
    else:
        why = "its kubelet does not answer"
    return Needs(
        Permission.UNFENCED,
        f"{site.label} has not stopped, and {why}. If it is writing, the data is corrupted.",
    )


def stop_only_unready_workers(step: Step, moment: Moment) -> Verdict:
    if not isinstance(step, StopInstance):
        return None
    fresh = moment.fresh
    name = fresh.inventory.node_of.get(step.vm)
    if name is None:
        return Refusal(2, f"{step.name} is no node of this cluster", "Ask its owner to stop it.")
    if fresh.responsive(name):
        return Refusal(2, f"{name} is Ready again", "Diagnose again.")
    if fresh.inventory.is_control_plane(name):
        return Refusal(2, f"{name} is a control-plane node", "Stop it yourself if etcd allows.")
    return None


def only_our_data_disks(step: Step, moment: Moment) -> Verdict:
    fresh = moment.fresh
    if isinstance(step, DropDeletedDisks) and (
        real := [d.name for d in step.disks if fresh.disk(d)]
    ):
        return Refusal(3, f"{listing(real)} exists after all", "Diagnose again.")
    if not isinstance(step, Detach):
        return None
    disk, chain = fresh.disk(step.disk), fresh.inventory.chains.get(step.disk)
    links = fresh.view(step.vm).links(step.disk, step.vm)
    if (disk and disk.os_disk) or any(link.root for link in links):
        return Refusal(3, f"{step.name} is a root or OS disk", "Correct the PV that names it.")
    if fresh.knows_use and not (chain and chain.named):
        return Refusal(3, f"no PV, pod or VolumeAttachment here names {step.name}")
    return None


def gentle_before_hard(step: Step, moment: Moment) -> Verdict:
    fresh, spent = moment.fresh, moment.gentle_for
    if isinstance(step, RemoveFinalizer) and (spent is None or spent < _DRIVERS_CHANCE):
        return NotYet(4, "the driver may yet let go by itself")
    if not isinstance(step, ForceDetach):
        return None
    for link in fresh.view(step.vm).links(step.disk, step.vm):
        if link.detach_asked_at:
            recorded = (fresh.view(step.vm).now or fresh.cluster.time) - link.detach_asked_at
            spent = max(spent or recorded, recorded)
    grace = fresh.grace(step.cloud)
    if spent is None or spent < grace:
        return NotYet(4, f"an ordinary detach has not had its {span(grace)}")
    # A slow operation is no stuck one. Only one that eats half the timeout is cut short.
    if (vm := fresh.vm(step.vm)) and vm.updating and spent < fresh.policy.timeout / 2:
        return NotYet(4, f"the cloud is still at work on {step.where}")
    return None


def attachment_stays_until_detached(step: Step, moment: Moment) -> Verdict:
    """Without its VolumeAttachment, Kubernetes believes that the disk is free."""
    if not isinstance(step, RemoveAttachment):
        return None
    fresh = moment.fresh
    if step.disk is None:
        if unaccounted := suspects(fresh, step.attachment):
            return Refusal(
                5,
                f"its PV is gone, and {listing(d.name for d in unaccounted)} may be its disk",
                f"See that nothing on {step.where} has it mounted, and detach it yourself.",
            )
        return None
    # The node's name may have passed to a new VM since the attach.
    for vm in (step.place.vm, parse_vm(step.attachment.metadata.annotations.node_id)):
        if vm and (hold := fresh.hold(step.disk, vm)).held:
            if vm != step.place.vm and fresh.view(vm).power(vm) is not Power.RUNNING:
                return NotYet(5, f"the disk is still {hold} on {vm.name}")
            return Refusal(5, f"the disk is still {hold} on {vm.name}", "Detach it first.")
    return None
