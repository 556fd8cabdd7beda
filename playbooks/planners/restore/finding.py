"""Presents a restore as a finding, with its steps and its cautions."""

from collections.abc import Iterator
from dataclasses import replace

from cloud.dialects import DIALECTS
from k8s.redaction import REDACTED
from playbooks.core.analysis.finding_builder import FindingBuilder
from playbooks.core.model.finding import Code, Evidence, Finding
from playbooks.core.model.replacement import unbound_reservations
from playbooks.core.model.step import Progress, Step
from playbooks.core.model.survey import Survey
from playbooks.core.steps import replacing, restoring
from playbooks.planners.restore import data_age
from playbooks.planners.restore.sources import RestorePlan

RESTORE = Code("restore", is_user_request=True)
MOVE_TO_ZONE = Code("move-to-zone", is_user_request=True)


def findings(plan: RestorePlan, survey: Survey, code: Code = RESTORE) -> list[Finding]:
    """Returns the restore's finding, or an empty list once the restore is complete."""
    restoration, steps = plan.restoration, list(_steps(plan, survey))
    # The steps from the claim's creation onwards show whether the restore is complete.
    first = next(n for n, step in enumerate(steps) if isinstance(step, restoring.CreateClaim))
    if all(e.progress(survey) is Progress.DONE or e.schedule.is_optional for e in steps[first:]):
        return []
    finding = (
        FindingBuilder(code, _summary(plan))
        .playbook("restore")
        .volume(restoration.source)
        .pv(restoration.pv)
        .pvc(restoration.claim)
        .evidence(*_evidence(plan, survey))
        .explained_pod_keys(_waiting_pod_keys(plan, survey))
        .caution(" ".join(_cautions(plan, survey)) or None)
        .steps(*steps)
        .build()
    )
    return [finding]


def age_of_data(plan: RestorePlan, survey: Survey) -> str | None:
    """Returns a clause that says how old the restored data is."""
    restoration = plan.restoration
    if snapshot := restoration.snapshot or (restoration.move and restoration.find_snapshot(survey)):
        return data_age.of_snapshot(survey, snapshot)
    if restoration.move:
        return f"the new snapshot will have all the data of {restoration.source.name}"
    if plan.continues_earlier_run and restoration.pv_to_rebind:
        origin = restoration.pv_to_rebind.metadata.annotations.restored_from.rpartition("/")[2]
        return f"an earlier run gave the PV {restoration.pv} the data of {origin}"
    if restoration.pv_to_rebind:
        return data_age.of_pv(survey, restoration.pv_to_rebind)
    disk = restoration.find_disk(survey)
    return data_age.of_disk(survey, disk) if disk else None


def _summary(plan: RestorePlan) -> str:
    restoration = plan.restoration
    source = f"the PV {restoration.pv}" if restoration.pv_to_rebind else restoration.source.name
    if restoration.move:
        return f"Move the claim {restoration.claim} to {restoration.move.zone}"
    if restoration.replacement:
        return f"Replace the data of the claim {restoration.claim} with {source}"
    return f"Restore {source} as the claim {restoration.claim}"


def _steps(plan: RestorePlan, survey: Survey) -> Iterator[Step]:
    restoration, replacement = plan.restoration, plan.restoration.replacement
    if replacement and (old_pv := survey.inventory.pvs.get(replacement.record.old_pv)):
        yield replacing.RetainOldPv(restoration, old_pv)
    if restoration.move:
        yield replacing.SnapshotForMove(restoration)
    if restoration.creates_disk:
        yield restoring.CreateDiskFromSnapshot(restoration)
    for pv in unbound_reservations(survey, restoration.claim) if replacement else ():
        if pv.name != restoration.pv:
            yield replacing.CancelReservation(pv, restoration.claim)
    if restoration.pv_to_rebind:
        yield restoring.RebindPv(restoration)
    elif restoration.has_outdated_record(survey):
        # Reserving the PV again stores the claim's present labels, annotations and owners.
        yield restoring.RebindPv(
            replace(restoration, pv_to_rebind=restoration.find_reserved_pv(survey))
        )
    else:
        yield restoring.CreatePv(restoration)
    if plan.needs_retagging:  # The old tags are the only record of the layout until the PV exists.
        yield restoring.RetagDisk(restoration)
    if replacement:
        yield replacing.AwaitReservation(restoration)
        yield replacing.DeleteClaim(restoration)
        yield from replacing.steps_to_remove_pods(restoration, survey)
        yield replacing.AwaitOldClaimGone(restoration)
    yield restoring.CreateClaim(restoration)
    yield restoring.AwaitBound(restoration)
    if replacement:
        yield replacing.CopyClaimMetadata(restoration)
    if replacement.record.expects_pod if replacement else _waiting_pod_keys(plan, survey):
        yield restoring.AwaitPodRunning(restoration)


def _waiting_pod_keys(plan: RestorePlan, survey: Survey) -> list[str]:
    """Returns the pods that already wait for a claim which the restore will create."""
    pods = survey.inventory.pods_by_missing_claim.get(plan.restoration.claim, ())
    return [] if plan.restoration.replacement else [pod.key for pod in pods]


def _evidence(plan: RestorePlan, survey: Survey) -> Iterator[Evidence]:
    restoration, layout = plan.restoration, plan.restoration.layout
    cloud = DIALECTS[restoration.source.cloud].evidence_source
    if age := age_of_data(plan, survey):
        yield Evidence("kubernetes" if restoration.pv_to_rebind else cloud, age)
    volume_format = layout.fs_type or "a raw block volume"
    origin = f", copied from the PV {plan.template_pv.name}" if plan.template_pv else ""
    class_phrase = (
        f"the StorageClass {layout.storage_class}" if layout.storage_class else "no StorageClass"
    )
    yield Evidence("kubernetes", f"the volume will be {volume_format}, with {class_phrase}{origin}")
    yield from (Evidence("not chosen", each) for each in plan.other_sources)


def _cautions(plan: RestorePlan, survey: Survey) -> Iterator[str]:
    restoration, layout = plan.restoration, plan.restoration.layout
    if original_pv := plan.duplicate_of:
        owner = original_pv.spec.claim_ref.key if original_pv.spec.claim_ref else original_pv.name
        yield (
            f"This is a duplicate disk of claim {owner}, not the disk that the claim's PV "
            "uses. It may be empty or out of date, so do not treat it as that claim's data."
        )
    if plan.claim_had_several_disks:
        yield (
            "The claim's name has had more than one disk, and a recreated claim starts empty. "
            "Compare the chosen source with the others, and give an id if it is the wrong one."
        )
    former_claim = plan.template_pv.spec.claim_ref if plan.template_pv else None
    if restoration.replacement and former_claim and former_claim.key != restoration.claim:
        yield f"This data is from another claim, {former_claim.key}."
    if plan.template_pv is None and layout.fs_type:
        yield (
            "The disk's original PV no longer exists, so volmedic cannot confirm its filesystem. "
            f"The disk will be mounted as {layout.fs_type} (see --fs-type). The mount fails if the "
            "disk has another filesystem. "
            "If the disk was a raw block volume, mounting it would erase its data. In that case, "
            "decline and run again with --volume-mode Block."
        )
    if plan.template_pv and plan.template_pv.name != restoration.pv:
        for option in (each for each in plan.template_pv.spec.mount_options if REDACTED in each):
            yield (
                f"The mount option {option} of the PV {plan.template_pv.name} is not copied, "
                f"because it contains a secret. Add it to the PV {restoration.pv} before a pod "
                "uses the claim."
            )
    if plan.has_no_node_for_disk:
        yield (
            "The disk is in no availability zone, and every node is in one, so no node can attach "
            "the disk. Restore a snapshot of the disk with --zone instead."
        )
    claim = survey.inventory.claims.get(restoration.claim) if restoration.replacement else None
    if claim and claim.spec.volume_attributes_class_name != layout.attributes_class:
        yield (
            "The new claim will have its StatefulSet's VolumeAttributesClass. Set "
            f"{claim.spec.volume_attributes_class_name or 'none'} again afterwards."
        )
    if restoration.move and restoration.find_snapshot(survey):
        yield (
            "An earlier run took the snapshot, and the claim's pods have not changed since. If "
            "another pod has come and gone meanwhile, its writes will be only on the old disk."
        )
    if restoration.creates_disk and (disk := restoration.find_disk(survey)):
        yield f"An earlier run created {disk.ref.name}. The restore continues with that disk."
    if survey.has_no_usable_node_in(layout.zone):
        yield f"No node in {layout.zone} can run a pod now."
    nodes = survey.inventory.csi_nodes.values()
    if layout.driver and nodes and not any(node.driver(layout.driver) for node in nodes):
        yield f"The PV needs the driver {layout.driver}, but no node runs it."
