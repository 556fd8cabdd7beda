"""Lists the disks and snapshots that cost money and that no pod uses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from cloud import snapshot_tags
from cloud.dialects import DIALECTS
from cloud.model import Disk, Ref, Snapshot
from k8s.model import PersistentVolume
from playbooks.core.analysis.advice import safe_note
from playbooks.core.analysis.evidence import duration_phrase
from playbooks.core.analysis.hands_off import protections_in_tags, protections_of_disk
from playbooks.core.analysis.ownership import (
    PERMISSIONS_TO_DELETE,
    DiskOrigin,
    UnusedDiskKind,
    origin_of,
    probably_belongs_to_another_cluster,
    reason_to_keep,
    unused_disk_candidates,
)
from playbooks.core.analysis.safety_snapshots import (
    SnapshotOwner,
    owner_of,
    reason_to_keep_snapshot,
    safety_snapshots,
)
from playbooks.core.model.policy import Permission
from playbooks.core.model.restoration import replace_command, restore_command
from playbooks.core.model.survey import Survey
from playbooks.core.wording.commands import Command, Note, kubectl, volmedic

# These tags commonly say who pays for a resource. Case and punctuation are ignored.
_OWNER_TAGS = {"owner", "team", "costcenter", "costcentre", "project", "department", "environment"}


class UnusedItemKind(StrEnum):
    DUPLICATE = "duplicate"
    ORPHAN = "orphan"
    RELEASED = "released"
    AVAILABLE = "available"
    IDLE_CLAIM = "idle-claim"
    SNAPSHOT = "snapshot"


@dataclass(frozen=True, kw_only=True)
class UnusedItem:
    ref: Ref
    kind: UnusedItemKind
    size_gib: int
    type: str
    created_at: datetime | None
    claim: str | None  # The disk was created for this claim.
    why: str
    tags: Mapping[str, str]
    performance_cost: float = 0  # The monthly list price of its provisioned IOPS and throughput.
    pv: str | None = None  # This PV still refers to the disk.
    reason_to_keep: str | None = None  # This says why volmedic would not delete it.
    required_permissions: tuple[Permission, ...] = ()  # `fix` needs these permissions to delete it.
    # These commands must be run before `fix`, or instead of `fix`.
    preparatory_commands: tuple[Command, ...] = ()

    def monthly_cost(self, prices: Mapping[str, float]) -> float | None:
        """Estimates the cost. `prices` are per GiB, and override the built-in list prices."""
        kind = UnusedItemKind.SNAPSHOT.value if self.kind is UnusedItemKind.SNAPSHOT else self.type
        if kind in prices:
            return round(prices[kind] * self.size_gib + self.performance_cost, 2)
        list_price = DIALECTS[self.ref.cloud].list_price(kind, self.size_gib)
        return round(list_price + self.performance_cost, 2) if list_price else None

    @property
    def owner_tags(self) -> dict[str, str]:
        return {
            name: value
            for name, value in sorted(self.tags.items())
            if "".join(filter(str.isalnum, name)).lower() in _OWNER_TAGS
        }

    @property
    def removal_commands(self) -> tuple[Command, ...]:
        """The commands that delete the item, in order."""
        if not self.required_permissions:
            return self.preparatory_commands
        return (
            *self.preparatory_commands,
            volmedic("fix", self.ref.id, "--allow", ",".join(self.required_permissions)),
        )


def unused_items(survey: Survey) -> Iterator[UnusedItem]:
    for item in _all_unused_items(survey):
        snapshot = survey.snapshot(item.ref)
        protections = protections_of_disk(item.ref, survey)
        if snapshot:
            protections = protections_in_tags(item.ref, snapshot.tags, survey, disk_has_claim=False)
        protection = next(protections, None)
        if protection:
            yield replace(
                item, reason_to_keep=protection, required_permissions=(), preparatory_commands=()
            )
        else:
            yield replace(
                item,
                preparatory_commands=safe_note(
                    survey, Note("", item.preparatory_commands)
                ).commands,
            )


def _all_unused_items(survey: Survey) -> Iterator[UnusedItem]:
    for disk, origin in unused_disk_candidates(survey):
        in_use = survey.attached_vms(disk.ref) or disk.ref in survey.inventory.referenced_disks
        if not (
            in_use
            or probably_belongs_to_another_cluster(survey, disk, origin)
            or _claim_is_waiting_for(survey, disk)
        ):
            yield _item_for_duplicate_or_orphan(survey, disk, origin)
    for chain in survey.inventory.chains.values() if survey.disk_references_were_read else ():
        is_released = chain.pvs and all(
            pv.status.phase in ("Released", "Failed") for pv in chain.pvs
        )
        chain_disk = survey.disk(chain.disk)
        if (
            is_released
            and chain_disk
            and not (chain.claims or any(pod.needs_disks for pod in chain.pods))
        ):
            yield _item_for_released_pv(survey, chain_disk, chain.pvs)
        elif chain_disk and chain.pvs and all(pv.status.phase == "Available" for pv in chain.pvs):
            yield _item_for_available_pv(survey, chain_disk, chain.pvs[0])
    for snapshot in safety_snapshots(survey):
        if owner_of(survey, snapshot) is not SnapshotOwner.ANOTHER_CLUSTER:
            yield _item_for_snapshot(survey, snapshot)


def idle_claim_items(survey: Survey) -> Iterator[UnusedItem]:
    """Yields the disks of the Bound claims that no pod uses. volmedic never deletes these."""
    for chain in survey.inventory.chains.values() if survey.disk_references_were_read else ():
        disk, claim = survey.disk(chain.disk), next((e for e in chain.claims if e.bound), None)
        if disk and disk.is_unattached and claim and all(pod.finished for pod in chain.pods):
            item = _item_for_disk(
                disk, UnusedItemKind.IDLE_CLAIM, claim.key, "no pod uses its claim"
            )
            keep_reason = "a scaled-down workload or a scheduled job may still need the claim"
            yield replace(item, pv=claim.spec.volume_name, reason_to_keep=keep_reason)


def type_and_size_of(snapshot: Snapshot) -> tuple[str, int]:
    """Returns the type and size of the snapshot's disk, from tags that anyone may have edited."""
    try:
        settings = snapshot_tags.disk_settings(snapshot) or {}
        kind, size = DIALECTS[snapshot.disk.cloud].type_and_size(settings)
        return str(kind), int(size)
    except (AttributeError, OverflowError, TypeError, ValueError):
        return "", 0


def _claim_is_waiting_for(survey: Survey, disk: Disk) -> bool:
    """Whether a claim is still waiting for the disk's PV to be created."""
    inventory = survey.inventory
    return any(
        name in inventory.claim_key_by_pv_name and name not in inventory.pvs
        for name in disk.tagged_pv_names
    )


def _item_for_disk(disk: Disk, kind: UnusedItemKind, claim: str | None, why: str) -> UnusedItem:
    dialect = DIALECTS[disk.ref.cloud]
    return UnusedItem(
        ref=disk.ref,
        kind=kind,
        size_gib=disk.size_gib,
        type=dialect.type_and_size(disk.settings)[0],
        created_at=disk.created_at,
        claim=claim or dialect.claim_from_tags(disk.tags),
        why=why,
        tags=disk.tags,
        performance_cost=dialect.performance_price(disk.settings),
    )


def _item_for_duplicate_or_orphan(survey: Survey, disk: Disk, origin: DiskOrigin) -> UnusedItem:
    claim = origin.pv.spec.claim_ref.key if origin.pv and origin.pv.spec.claim_ref else None
    if origin.pv:
        item = _item_for_disk(disk, UnusedItemKind.DUPLICATE, claim, "its PV uses another disk")
    else:
        owner_remark = (
            "; it may belong to another cluster"
            if origin.kind is UnusedDiskKind.UNPROVEN_ORPHAN
            else ""
        )
        item = _item_for_disk(
            disk, UnusedItemKind.ORPHAN, None, f"its PV no longer exists{owner_remark}"
        )
    keep_reason = (
        origin.why if origin.kind is UnusedDiskKind.NEITHER else reason_to_keep(survey, disk)
    )
    return (
        replace(item, reason_to_keep=keep_reason)
        if keep_reason
        else replace(item, required_permissions=PERMISSIONS_TO_DELETE[origin.kind])
    )


def _item_for_available_pv(survey: Survey, disk: Disk, pv: PersistentVolume) -> UnusedItem:
    claim = pv.spec.claim_ref.key if pv.spec.claim_ref else None
    why = (
        f"its PV has been Available{duration_phrase(survey, pv.status.last_phase_transition_time)}"
    )
    if claim and claim in survey.inventory.claims:
        command = replace_command(f"pv/{pv.name}", claim).render(survey.destination)
        why += f" (`{command}` gives its data to the claim)"
    keep_reason = f"it is reserved for the claim {claim}" if claim else "a new claim may bind to it"
    item = _item_for_disk(disk, UnusedItemKind.AVAILABLE, claim, why)
    return replace(item, pv=pv.name, reason_to_keep=keep_reason)


def _item_for_released_pv(survey: Survey, disk: Disk, pvs: list[PersistentVolume]) -> UnusedItem:
    """Describes the disk of a Released PV.

    The PV must be deleted first, because volmedic never deletes a disk that a PV refers to (safety
    rule 6).
    """
    pv = pvs[0]
    claim = pv.spec.claim_ref.key if pv.spec.claim_ref else None
    released_at = pv.status.last_phase_transition_time
    why = f"its PV has been {pv.status.phase}{duration_phrase(survey, released_at)}"
    item = _item_for_disk(disk, UnusedItemKind.RELEASED, claim, why)
    item = replace(item, pv=pv.name)
    if any(each.spec.persistent_volume_reclaim_policy != "Retain" for each in pvs):
        diagnose_command = volmedic("diagnose", "pv", pv.name)
        return replace(
            item,
            reason_to_keep="the CSI driver should have deleted it",
            preparatory_commands=(diagnose_command,),
        )
    restore = restore_command(f"pv/{pv.name}", claim).render(survey.destination)
    item = replace(item, why=f"{why} (`{restore}` gets the data back)")
    if keep_reason := reason_to_keep(survey, disk, ignore_references=True):
        return replace(item, reason_to_keep=keep_reason)
    if released_at and survey.age(released_at) < survey.policy.min_age:
        return replace(item, reason_to_keep="its claim was deleted recently, perhaps by mistake")
    if claim in survey.inventory.claims:
        return replace(
            item, reason_to_keep="a new claim has the old claim's name and may need this data"
        )
    delete_command = kubectl("delete", "pv", *(each.name for each in pvs))
    origin = origin_of(survey, disk, ignored_pvs=[each.name for each in pvs])
    if origin.kind in PERMISSIONS_TO_DELETE:
        return replace(
            item,
            preparatory_commands=(delete_command,),
            required_permissions=PERMISSIONS_TO_DELETE[origin.kind],
        )
    return replace(
        item, reason_to_keep=f"{origin.why}, so only its owner can tell whether it is still needed"
    )


def _occasion_of(snapshot: Snapshot) -> str:
    if snapshot_tags.MOVE_TAG in snapshot.tags:
        return "moved to another zone"
    return "detached" if snapshot_tags.was_taken_while_attached(snapshot) else "deleted"


def _item_for_snapshot(survey: Survey, snapshot: Snapshot) -> UnusedItem:
    (kind, size) = type_and_size_of(snapshot)
    keep_reason = reason_to_keep_snapshot(survey, snapshot)
    owner_remark = (
        "; it does not record its cluster"
        if owner_of(survey, snapshot) is SnapshotOwner.UNRECORDED
        else ""
    )
    return UnusedItem(
        ref=snapshot.ref,
        kind=UnusedItemKind.SNAPSHOT,
        size_gib=size,
        type=kind,
        created_at=snapshot.created_at,
        claim=DIALECTS[snapshot.disk.cloud].claim_from_tags(snapshot.tags),
        why=f"taken before a disk was {_occasion_of(snapshot)}{owner_remark}",
        tags=snapshot.tags,
        reason_to_keep=keep_reason,
        required_permissions=() if keep_reason else (Permission.DELETE_SNAPSHOT,),
    )
