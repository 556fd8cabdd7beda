"""Rule 23: replacing a claim loses no disk, and never leaves the claim's name to an empty disk.

The deletion of the claim cannot be taken back. So every write up to that deletion is checked
against everything that the later writes will need.
"""

from collections.abc import Mapping

import msgspec

from cloud.model import AttachState
from k8s import quantity
from k8s.model import Claim, PersistentVolume
from k8s.model.volumes import ClaimSpec
from playbooks.core.analysis.scheduler.relocation import why_pod_could_not_run
from playbooks.core.model.replacement import (
    Move,
    Replacement,
    claims_in_other_zones,
    unbound_reservations,
    usage_digest,
)
from playbooks.core.model.restoration import Restoration
from playbooks.core.model.survey import Survey
from playbooks.core.safety.verdicts import Caution, NotYet, Refusal, RuleContext, Verdicts
from playbooks.core.steps import manifests
from playbooks.core.steps.footprint import Footprint
from playbooks.core.wording.text import join_names

RULE_NUMBER = 23
_PROTECTION_FINALIZER = "kubernetes.io/pvc-protection"
_RUN_AGAIN = "Run the same command again."


def replacement_loses_no_disk(write: Footprint, context: RuleContext) -> Verdicts:
    """The old PV must be Retain, and the new PV reserved, before the old claim can go away."""
    restoration, survey = write.restoration, context.survey
    if restoration is None or (replacement := restoration.replacement) is None:
        return
    old_claim, pv = replacement.old_claim(survey), restoration.find_reserved_pv(survey)
    if old_claim is None and pv is None:
        reason = f"someone else deleted the claim {restoration.claim} during this run"
        yield Refusal(RULE_NUMBER, reason, _RUN_AGAIN)
    new_claim = replacement.new_claim(survey)
    if new_claim and new_claim.spec.volume_name not in ("", restoration.pv):
        reason = f"a new claim {new_claim.key} is bound to the PV {new_claim.spec.volume_name}"
        yield Refusal(RULE_NUMBER, reason, _RUN_AGAIN)
    if not (old_claim and (write.deletes_claim or write.pod_removal)):
        return
    old_pv = survey.inventory.pvs.get(old_claim.spec.volume_name)
    if old_pv and old_pv.spec.persistent_volume_reclaim_policy != "Retain":
        reason = f"the reclaim policy of the old PV {old_pv.name} is no longer Retain"
        yield Refusal(RULE_NUMBER, reason, "Find out what changed the policy back.")
    if pv is None or pv.status.phase != "Available":
        reason = f"the PV {restoration.pv} is not Available and reserved for {restoration.claim}"
        yield Refusal(RULE_NUMBER, reason, _RUN_AGAIN)
    if others := [e.name for e in unbound_reservations(survey, restoration.claim) if e is not pv]:
        reason = f"the PV {join_names(others)} is also reserved for {restoration.claim}"
        yield Refusal(RULE_NUMBER, reason, _RUN_AGAIN)
    if restoration.has_outdated_record(survey):
        reason = (
            f"the labels, annotations, owners or spec of {old_claim.key} changed during this run"
        )
        yield Refusal(RULE_NUMBER, reason, _RUN_AGAIN)
    if write.pod_removal and not old_claim.deleting:
        reason = (
            f"the claim {old_claim.key} is not being deleted, so a new pod would use the old disk"
        )
        yield Refusal(RULE_NUMBER, reason, _RUN_AGAIN)


def replacement_can_be_finished(write: Footprint, context: RuleContext) -> Verdicts:
    restoration, survey = write.restoration, context.survey
    if restoration is None or (replacement := restoration.replacement) is None:
        return
    if (claim := replacement.old_claim(survey)) is None:
        return
    if "statefulsets" not in survey.cluster.covered:
        reason = "the StatefulSets could not be read, so their claim templates are unknown"
        yield Refusal(RULE_NUMBER, reason, "Grant the right to `list` statefulsets.")
        return
    new_pv = survey.inventory.pvs.get(restoration.pv) or _planned_pv(restoration)
    yield from _check_pv_fits_every_new_claim(claim, new_pv, survey)
    if not is_past_the_point_of_no_return(restoration, survey):
        yield from _check_claim_can_be_deleted(replacement, claim, survey)
        yield from _check_pods_could_run(replacement, claim, new_pv, survey)
        if replacement.move:
            yield from _check_nothing_can_write(replacement.move, claim, survey)


def is_past_the_point_of_no_return(restoration: Restoration, survey: Survey) -> bool:
    """Whether the old claim is deleted and the new PV reserved. Only finishing helps after that."""
    assert restoration.replacement
    claim = restoration.replacement.old_claim(survey)
    return claim is None or (claim.deleting and restoration.find_reserved_pv(survey) is not None)


def cancel_only_an_unused_reservation(write: Footprint, context: RuleContext) -> Verdicts:
    pv, inventory = write.reservation_to_cancel, context.survey.inventory
    if pv is None or pv.spec.claim_ref is None:
        return
    claim = inventory.claims.get(pv.spec.claim_ref.key)
    if claim is None or claim.deleting or claim.spec.volume_name in ("", pv.name):
        reason = (
            f"without the PV {pv.name}, the claim {pv.spec.claim_ref.key} could get an empty disk"
        )
        yield Refusal(RULE_NUMBER, reason, "Finish the replacement that reserved this PV.")
    elif pv.spec.persistent_volume_reclaim_policy != "Retain":
        reason = f"releasing the PV {pv.name} would delete its disk"
        yield Refusal(RULE_NUMBER, reason, "Set the PV's reclaim policy to Retain.")


def _planned_pv(restoration: Restoration) -> PersistentVolume:
    # The new disk may have no id yet, so the disk that it is copied from stands in for it.
    origin = restoration.snapshot.disk if restoration.snapshot else restoration.source
    manifest = manifests.pv_manifest(restoration, restoration.disk or origin)
    return msgspec.convert(manifest, PersistentVolume)


def _check_pv_fits_every_new_claim(claim: Claim, pv: PersistentVolume, survey: Survey) -> Verdicts:
    """A recreated claim that does not fit the reserved PV would get a new, empty disk."""
    templates = {
        f"the StatefulSet {each.key}": template
        for each in survey.cluster.statefulsets
        if (template := each.template_of_claim(claim.key))
    }
    for requester, spec in {f"the claim {claim.key}": claim.spec, **templates}.items():
        # With a template, the new claim is created without the old claim's attributes class.
        checks_class = spec is not claim.spec or not templates
        if mismatch := _mismatch(spec, pv, checks_class):
            hint = "Restore a snapshot of that disk instead, or use --as with another name."
            yield Refusal(RULE_NUMBER, f"{requester} asks for {mismatch}", hint)
            return


def _mismatch(spec: ClaimSpec, pv: PersistentVolume, checks_class: bool) -> str | None:
    """Follows FindMatchingVolume in the PV controller, for a PV that is reserved for the claim."""
    requested, capacity = spec.resources.requests.size_bytes, pv.spec.capacity.size_bytes
    if capacity < requested:
        sizes = [quantity.format_size(each) for each in (requested, capacity)]
        return f"{sizes[0]}, but the new PV has {sizes[1]}"
    if spec.volume_mode != pv.spec.volume_mode:
        return f"the volume mode {spec.volume_mode}, but the new PV has {pv.spec.volume_mode}"
    if missing_modes := sorted(set(spec.access_modes) - set(pv.spec.access_modes)):
        return f"the access mode {missing_modes[0]}, which the new PV does not have"
    if checks_class and spec.volume_attributes_class_name != pv.spec.volume_attributes_class_name:
        name = spec.volume_attributes_class_name
        wanted = f"the VolumeAttributesClass {name}" if name else "no VolumeAttributesClass"
        return f"{wanted}, unlike the new PV"
    return None


def _check_claim_can_be_deleted(replacement: Replacement, claim: Claim, survey: Survey) -> Verdicts:
    pods = [pod for pod in survey.inventory.pods_of(claim) if pod.node]
    planned_uids = {pod.uid for pod in replacement.pods}
    old_pv = survey.inventory.pvs.get(claim.spec.volume_name)
    if claim.key not in survey.claim_manifests:
        yield NotYet(RULE_NUMBER, f"the labels and annotations of {claim.key} could not be read")
    if finalizers := [each for each in claim.metadata.finalizers if each != _PROTECTION_FINALIZER]:
        reason = (
            f"the finalizer {join_names(finalizers)} of {claim.key} may delay its deletion, or "
            "delete its data"
        )
        yield Refusal(RULE_NUMBER, reason, "Ask the owner of that finalizer, or use --as.")
    if owners := [each.name for each in claim.metadata.owner_references if each.kind == "Pod"]:
        reason = f"the claim {claim.key} is deleted together with the pod {owners[0]}"
        yield Refusal(RULE_NUMBER, reason, "Use --as with another name.")
    if old_pv and old_pv.deleting:
        reason = f"the old PV {old_pv.name} is being deleted, so it could not be swapped back"
        yield Refusal(RULE_NUMBER, reason, f"Run `volmedic diagnose pv {old_pv.name}`.")
    if new_pods := [pod.key for pod in pods if pod.uid not in planned_uids]:
        reason = f"{join_names(new_pods)} began to use the claim after the plan was made"
        yield Refusal(RULE_NUMBER, reason, _RUN_AGAIN)
    if len(running := [pod.key for pod in pods if pod.running and not pod.deleting]) > 1:
        reason = f"several running pods use the claim ({join_names(running)})"
        yield Refusal(RULE_NUMBER, reason, "Stop all but one of them first.")


def _check_pods_could_run(
    replacement: Replacement, claim: Claim, pv: PersistentVolume, survey: Survey
) -> Verdicts:
    if survey.cluster.scheduling is None:
        return  # Rule 7 stops the write.
    place = f"in {pv.zone}" if pv.zone else "with the new PV"
    hint = "Choose another zone, or first add or uncordon a node that can run the pod."
    for pod in (each for each in survey.inventory.pods_of(claim) if not each.finished):
        other_zones = claims_in_other_zones(survey, pod, claim.key, pv.zone)
        if verdict := _check_other_claims(pod.key, other_zones, replacement.move, place, survey):
            yield verdict
        if isinstance(verdict, Refusal):
            continue
        pvs_by_claim = {claim.key: pv} | {key: _copy_for(key, pv) for key in other_zones}
        if why := why_pod_could_not_run(survey, pod, pvs_by_claim):
            yield Refusal(RULE_NUMBER, f"{pod.key} could not run {place} ({why})", hint)
    if not replacement.pods and survey.has_no_usable_node_in(pv.zone):
        yield Refusal(RULE_NUMBER, f"no node in {pv.zone} is Ready and uncordoned", hint)


def _check_other_claims(
    pod_key: str, other_zones: Mapping[str, str], move: Move | None, place: str, survey: Survey
) -> Refusal | Caution | None:
    """Checks the pod's claims that would stay in another zone than the new PV."""
    left_claims = sorted(other_zones.keys() - (move.other_claims if move else frozenset()))
    if not left_claims:
        return None
    names = join_names(left_claims)
    # If their zone is lost, the pod cannot run anyway, and each claim is replaced in turn.
    if not move and all(survey.has_no_usable_node_in(other_zones[key]) for key in left_claims):
        return Caution(f"{pod_key} cannot start until {names} is also {place}.")
    reason = f"{pod_key} could not run {place}, because it also needs {names}"
    hint = "To move several claims, name them all in one `volmedic fix pvc`."
    return Refusal(RULE_NUMBER, reason, hint)


def _copy_for(claim_key: str, pv: PersistentVolume) -> PersistentVolume:
    metadata = msgspec.structs.replace(pv.metadata, name=f"the new PV of {claim_key}")
    return msgspec.structs.replace(pv, metadata=metadata)


def claims_move_together(write: Footprint, context: RuleContext) -> Verdicts:
    """A pod whose disks end up in two zones can run in neither."""
    restoration, survey = write.restoration, context.survey
    if not (write.deletes_claim and restoration and restoration.move):
        return
    for key in sorted(restoration.move.other_claims):
        chain = survey.inventory.chain_by_claim.get(key)
        is_in_zone = chain and survey.zone_of(chain) in ("", restoration.move.zone)
        reserved_zones = [pv.zone for pv in unbound_reservations(survey, key)]
        if chain and not is_in_zone and restoration.move.zone not in reserved_zones:
            yield NotYet(RULE_NUMBER, f"the new PV of {key} does not exist yet")


def _check_nothing_can_write(move: Move, claim: Claim, survey: Survey) -> Verdicts:
    """A write after the snapshot would be missing from the new disk."""
    chain = survey.inventory.chain_by_claim.get(claim.key)
    if chain is None:
        return
    name, zone = chain.disk.name, survey.zone_of(chain)
    for each in survey.placements(chain):
        if each.power.is_stopped_or_gone and not each.unconfirmed_power_state:
            continue
        could_attach = not (zone and each.node and each.node.zone not in ("", zone))
        pods = [pod.key for pod in each.pods_needing_disk] if could_attach else []
        if each.attach_state is AttachState.DETACHED and not pods:
            continue
        if not each.node_is_healthy:
            reason = f"{each.machine_name} is not known to be stopped, and may write to {name}"
            hint = f"To stop the VM and free the disk, run `volmedic fix pvc {claim.key}` first."
            yield Refusal(RULE_NUMBER, reason, hint)
        elif pods:
            reason = f"{join_names(pods)} on {each.machine_name} can write to {name}"
            hint = (
                f"Cordon the nodes in {zone or 'its zone'} and delete the pod, so that its "
                "replacement stays Pending."
            )
            yield Refusal(RULE_NUMBER, reason, hint)
        else:
            yield NotYet(RULE_NUMBER, f"{name} is not yet detached from {each.machine_name}")
        return
    if usage_digest(survey, claim) != move.usage_digest:
        reason = (
            f"the claim's pods have changed, so one may have written to {name} after the snapshot"
        )
        yield Refusal(RULE_NUMBER, reason, "Run the same command again, to take a new snapshot.")
