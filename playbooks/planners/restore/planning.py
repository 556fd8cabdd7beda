"""Plans a restore, a replacement or a move, and recognises one that an earlier run has started."""

from dataclasses import replace

from cloud import snapshot_tags
from cloud.dialects import DIALECTS
from cloud.model import Ref
from k8s.model import Claim, PersistentVolume
from playbooks.core.analysis.ownership import RESTORED_PV_PREFIX
from playbooks.core.model.inventory import disk_of
from playbooks.core.model.replacement import (
    Move,
    Replacement,
    ReplacementRecord,
    claims_in_other_zones,
    specs_of_future_claim,
    usage_digest,
    was_never_bound,
)
from playbooks.core.model.restoration import PvLayout, Restoration, replace_command
from playbooks.core.model.survey import Survey
from playbooks.planners.restore import new_disk, sources
from playbooks.planners.restore.layout import BLOCK
from playbooks.planners.restore.leftovers import Leftover, Leftovers, describe
from playbooks.planners.restore.request import (
    CannotRestore,
    CannotSnapshot,
    NoSource,
    RestoreRequest,
)
from playbooks.planners.restore.sources import RestorePlan


class NothingToDo(Exception):
    """The claim already has what the request asks for. The message is a sentence that says so."""


def plan_restore(survey: Survey, request: RestoreRequest) -> RestorePlan:
    earlier_pv = _pv_of_earlier_run(survey, request)
    if earlier_pv and _must_be_finished(survey, earlier_pv, request):
        return _plan_to_finish(survey, request, earlier_pv)
    if request.replaces:
        _check_no_other_replacement_is_unfinished(survey, request)
    resolved_request, others, has_other_disks = request, list[Leftover](), False
    if request.source_claim:
        chosen, others = Leftovers(survey, request.source_claim).choose(request)
        resolved_request = request.with_source(chosen.source)
        has_other_disks = any(each.disk != chosen.disk and not each.obstacle for each in others)
    # The source pvc/NAME may now resolve to a newer snapshot than it did in the earlier run.
    has_newer_source = (
        earlier_pv
        and request.source_claim
        and resolved_request.source.lower() != earlier_pv.metadata.annotations.restored_from.lower()
    )
    if earlier_pv and earlier_pv.status.phase == "Bound" and not has_newer_source:
        return _plan_to_finish(survey, request, earlier_pv)
    if request.replaces:
        plan = _plan_replacement(survey, resolved_request)
    else:
        plan = sources.plan_for(survey, resolved_request)
    restoration = replace(plan.restoration, request=request.encode())
    return replace(
        plan,
        restoration=restoration,
        other_sources=describe(others),
        claim_had_several_disks=has_other_disks,
    )


def _reserved_pvs(survey: Survey, key: str) -> list[PersistentVolume]:
    """Returns the PVs that are reserved for the claim's name, or bound to the claim."""
    claim = survey.inventory.claims.get(key)
    return [
        pv
        for pv in survey.inventory.pvs.values()
        if (claim_ref := pv.spec.claim_ref) and claim_ref.key == key
        if claim_ref.uid in ("", claim and claim.uid)
    ]


def _pv_of_earlier_run(survey: Survey, request: RestoreRequest) -> PersistentVolume | None:
    """Finds the PV that the same request has created. A reserved PV comes before a bound one."""
    for pv in sorted(_reserved_pvs(survey, request.claim), key=lambda e: e.status.phase == "Bound"):
        earlier_request = RestoreRequest.decode(pv.metadata.annotations.restore_request)
        if earlier_request and earlier_request.asks_for_the_same_as(request):
            return pv
    return None


def _must_be_finished(survey: Survey, pv: PersistentVolume, request: RestoreRequest) -> bool:
    """Whether the earlier run has got so far that its source must not be chosen again."""
    if request.replaces:
        return _is_unfinished_replacement(survey, pv, request.claim)
    return request.source_claim is not None


def _is_unfinished_replacement(survey: Survey, pv: PersistentVolume, key: str) -> bool:
    """Whether a replacement with this PV has deleted the old claim, and has writes left to send."""
    record, claim = ReplacementRecord.on(pv), survey.inventory.claims.get(key)
    if record is None or claim is None:
        return record is not None
    if claim.uid == record.claim_uid:
        return claim.deleting
    has_metadata = claim.metadata.annotations.replaced_claim_uid == record.claim_uid
    return claim.spec.volume_name in ("", pv.name) and not (has_metadata and claim.bound)


def _check_no_other_replacement_is_unfinished(survey: Survey, request: RestoreRequest) -> None:
    for pv in _reserved_pvs(survey, request.claim):
        if _is_unfinished_replacement(survey, pv, request.claim) and pv.name != request.pv:
            earlier = RestoreRequest.decode(pv.metadata.annotations.restore_request)
            command = (
                earlier.replacement_command
                if earlier
                else replace_command(f"pv/{pv.name}", request.claim)
            )
            raise CannotRestore(
                f"an earlier run has begun to replace {request.claim} with the PV {pv.name}",
                f"Finish that first: {command.render(survey.destination)}",
            )


def _plan_to_finish(survey: Survey, request: RestoreRequest, pv: PersistentVolume) -> RestorePlan:
    """Continues with the earlier run's PV. Any options have already been applied to that PV."""
    plan = sources.plan_for_pv(survey, RestoreRequest(claim=request.claim, pv=pv.name), pv.name)
    record = ReplacementRecord.on(pv) if request.replaces else None
    disk = survey.disk(plan.restoration.source)
    tags = new_disk.tags_for(
        survey, plan.restoration.source, pv.name, request.claim, plan.restoration.layout.driver, {}
    )
    restoration = replace(
        plan.restoration,
        request=request.encode(),
        replacement=_replacement(survey, request.claim, record) if record else None,
        disk_tags=tags,
    )
    # A restore of a disk tags that disk after it has created the PV.
    is_tagged_for_old_pv = bool(
        disk and pv.name.startswith(RESTORED_PV_PREFIX) and disk.tagged_pv_names - {pv.name}
    )
    return replace(
        plan,
        restoration=restoration,
        needs_retagging=is_tagged_for_old_pv,
        continues_earlier_run=True,
    )


def _plan_replacement(survey: Survey, request: RestoreRequest) -> RestorePlan:
    unfinished_pv = survey.inventory.pvs.get(request.pv or "")
    if (
        unfinished_pv
        and unfinished_pv in _reserved_pvs(survey, request.claim)
        and _is_unfinished_replacement(survey, unfinished_pv, request.claim)
    ):
        return _plan_to_finish(survey, request, unfinished_pv)
    claim = _claim_to_replace(survey, request)
    if claim.spec.volume_mode == BLOCK and not (request.volume_mode or request.fs_type):
        request = replace(request, volume_mode=BLOCK)
    plan, move = (
        _plan_move(survey, request, claim)
        if request.move_to_zone
        else (sources.plan_for(survey, request), None)
    )
    restoration = plan.restoration
    old_chain = survey.inventory.chain_by_claim.get(claim.key)
    if old_chain and restoration.disk == old_chain.disk:
        raise NothingToDo(f"{claim.key} already uses {old_chain.disk.name}.")
    if plan.has_no_node_for_disk:
        raise CannotRestore(
            f"{restoration.source.name} is in no availability zone, so no node could attach it",
            "Take a snapshot of the disk, and restore that snapshot with --zone.",
        )
    if restoration.pv not in survey.inventory.pvs:
        restoration = replace(restoration, layout=_layout_for_claim(survey, restoration, claim))
    elif was_never_bound(earlier_pv := survey.inventory.pvs[restoration.pv]):
        restoration = replace(restoration, pv_to_rebind=earlier_pv)
    # A pod that also needs a disk in another zone will not start after this replacement.
    zone = restoration.layout.zone
    expects_pod = any(
        not pod.finished and (move or not claims_in_other_zones(survey, pod, claim.key, zone))
        for pod in survey.inventory.pods_of(claim)
    )
    record = ReplacementRecord(
        claim_uid=claim.uid, old_pv=claim.spec.volume_name, expects_pod=expects_pod
    )
    replacement = replace(_replacement(survey, claim.key, record), move=move)
    restoration = replace(restoration, replacement=replacement).with_newest_record(survey)
    return replace(plan, restoration=restoration)


def _claim_to_replace(survey: Survey, request: RestoreRequest) -> Claim:
    claim = survey.inventory.claims.get(request.claim)
    if claim is None:
        hint = "Check the name and -n. To create the claim, use `volmedic restore` with --as."
        raise NoSource(f"there is no claim {request.claim}", hint)
    if not claim.spec.volume_name:
        raise CannotRestore(
            f"the claim {claim.key} has no PV yet, so it has no data to replace",
            "Repeat the command once the claim is Bound, or use --as with another name.",
        )
    if request.storage_class not in (None, claim.storage_class):
        raise CannotRestore("a replaced claim keeps its StorageClass", "Leave out --storage-class.")
    return claim


def _replacement(survey: Survey, key: str, record: ReplacementRecord) -> Replacement:
    inventory = survey.inventory
    claim, old_pv = inventory.claims.get(key), inventory.pvs.get(record.old_pv)
    pods = inventory.pods_of(claim) if claim and claim.uid == record.claim_uid else []
    return Replacement(
        claim=key,
        record=record,
        old_disk=disk_of(old_pv.spec) if old_pv else None,
        pods=tuple(pods),
        disks_of_pods=tuple(chain.disk for pod in pods for chain in inventory.chains_of(pod)),
    )


def _layout_for_claim(survey: Survey, restoration: Restoration, claim: Claim) -> PvLayout:
    """Returns a layout that both the old claim and its StatefulSet's template can bind to."""
    specs = specs_of_future_claim(survey, claim)
    return replace(
        restoration.layout,
        storage_class=claim.storage_class,
        attributes_class=specs[0].volume_attributes_class_name,
        access_modes=tuple(dict.fromkeys(mode for spec in specs for mode in spec.access_modes))
        or restoration.layout.access_modes,
    )


def _snapshots_that_may_be_outdated(survey: Survey, claim: Claim, disk: Ref) -> list[str]:
    """Returns the snapshots of earlier moves, if nothing would show a later use of the disk.

    They become part of the new PV's name, so that this move takes its own snapshot.
    """
    if survey.inventory.pods_of(claim) or DIALECTS[disk.cloud].records_last_use:
        return []
    snapshots = survey.cloud_view(disk).snapshots or ()
    return sorted(e.id for e in snapshots if e.disk == disk and snapshot_tags.MOVE_TAG in e.tags)


def _plan_move(survey: Survey, request: RestoreRequest, claim: Claim) -> tuple[RestorePlan, Move]:
    zone, chain = request.move_to_zone or "", survey.inventory.chain_by_claim.get(claim.key)
    if chain is None:
        hint = "volmedic supports only EBS volumes and Azure managed disks."
        raise NoSource(f"the claim {claim.key} has no supported disk", hint)
    if (disk := survey.disk(chain.disk)) is None:
        state = "no longer exists" if survey.is_gone(chain.disk) else "cannot be read"
        gap = f" ({survey.gaps[0].reason})" if survey.gaps else ""
        raise CannotSnapshot(f"{chain.disk.name} {state}, so it cannot be snapshotted{gap}", "")
    dialect, pv = chain.dialect, survey.inventory.pvs[claim.spec.volume_name]
    if dialect.zone_from_settings(disk.settings) is None:
        raise NothingToDo(f"The disk of {claim.key} is zone-redundant, so it needs no move.")
    if disk.zone == zone:
        raise NothingToDo(f"The disk of {claim.key} is already in {zone}.")
    move = Move(zone, usage_digest(survey, claim), frozenset(request.moved_with))
    outdated = _snapshots_that_may_be_outdated(survey, claim, disk.ref)
    name = sources.pv_name_for(survey, disk.ref, request, zone, move.usage_digest, *outdated)
    settings = new_disk.adjusted_settings(survey, request, dialect, disk.settings)
    settings = new_disk.settings_in_zone(dialect, settings, zone)
    layout = sources.layout_for(survey, request, dialect, pv, name, settings)
    restoration = Restoration(
        source=disk.ref,
        claim=claim.key,
        pv=name,
        layout=layout,
        disk=dialect.new_disk_ref(name, disk.ref),
        disk_settings=settings,
        disk_tags=new_disk.tags_for(survey, disk.ref, name, claim.key, layout.driver, disk.tags),
    )
    return RestorePlan(restoration, pv), move
