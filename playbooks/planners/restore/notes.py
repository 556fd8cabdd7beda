"""What to tell the user after a restore, a replacement or a move."""

from collections.abc import Iterator

from playbooks.core.model.replacement import Replacement
from playbooks.core.model.restoration import Restoration, replace_command
from playbooks.core.model.survey import Survey
from playbooks.core.model.target import Kind
from playbooks.core.model.workloads import workloads_in
from playbooks.core.wording.commands import Note
from playbooks.planners.restore.finding import age_of_data
from playbooks.planners.restore.leftovers import Leftovers
from playbooks.planners.restore.request import RestoreRequest
from playbooks.planners.restore.sources import RestorePlan


def notes_after_success(plan: RestorePlan, first_survey: Survey, survey: Survey) -> Iterator[Note]:
    restoration = plan.restoration
    text = (
        f"The claim {restoration.claim} is Bound to the PV {restoration.pv}, whose reclaim policy "
        "is Retain."
    )
    if not plan.continues_earlier_run and (
        age := age_of_data(plan, survey if restoration.move else first_survey)
    ):
        text += f" Its source: {age}."
    yield Note(text)
    claim = survey.inventory.claims.get(restoration.claim)  # The last read may have failed.
    if restoration.replacement:
        yield from _old_disk_notes(restoration.replacement, survey)
    elif claim and not survey.inventory.pods_of(claim):
        name = restoration.claim.partition("/")[2]
        yield Note(f"To use the claim in a pod, set `claimName: {name}`.")
        yield from _statefulset_notes(plan, survey)


def notes_after_failure(
    plan: RestorePlan, request: RestoreRequest, survey: Survey
) -> Iterator[Note]:
    """Names whatever the run has created, and says how to continue."""
    restoration, replacement = plan.restoration, plan.restoration.replacement
    pv, disk = survey.inventory.pvs.get(restoration.pv), restoration.find_disk(survey)
    created = [f"the disk {disk.ref.id}"] if disk and restoration.creates_disk else []
    created += [f"the PV {pv.name}"] if pv and not restoration.pv_to_rebind else []
    if created:
        yield Note(f"The restore has created {' and '.join(created)}. Nothing of that is deleted.")
    if replacement and restoration.find_restored_claim(survey):
        yield Note(
            f"{restoration.claim} is bound to the new PV. To finish:",
            (request.replacement_command,),
        )
        yield from _old_disk_notes(replacement, survey)
    elif replacement and pv and restoration.find_reserved_pv(survey):
        yield from _unfinished_replacement_notes(restoration, replacement, request, survey)
    elif (
        not replacement
        and (pv or created)
        and restoration.claim in survey.inventory.claims
        and not restoration.find_restored_claim(survey)
    ):
        source = f"pv/{pv.name}" if pv else disk.ref.id if disk else ""
        yield Note(
            f"The claim {restoration.claim} now exists, without this data. To give it the data:",
            (replace_command(source, restoration.claim),),
        )


def offer_of_older_snapshot(survey: Survey, request: RestoreRequest) -> Note:
    """Offers the newest existing snapshot, after a move could not take a new one."""
    text = f"No new snapshot of the disk of {request.claim} could be taken."
    snapshots = Leftovers(survey, request.claim).snapshot_leftovers()
    if (newest := next((each for each in snapshots if not each.obstacle), None)) is None:
        gap = f" ({survey.gaps[0].reason})" if survey.gaps else ""
        return Note(f"{text} No earlier snapshot was found{gap}.")
    return Note(
        f"{text} The newest snapshot is older: {newest.description}. Anything written since then "
        "would be only on the old disk. If you accept that:",
        (replace_command(newest.source, request.claim, "--zone", request.move_to_zone or ""),),
    )


def _unfinished_replacement_notes(
    restoration: Restoration, replacement: Replacement, request: RestoreRequest, survey: Survey
) -> Iterator[Note]:
    old_claim = replacement.old_claim(survey)
    if old_claim and not old_claim.deleting:
        state = (
            f"{restoration.claim} is unchanged, but the PV {restoration.pv} is reserved for its "
            "name."
        )
    else:
        state = (
            f"The old claim {restoration.claim} was deleted, and its replacement is not finished."
        )
        yield from _old_disk_notes(replacement, survey, offers_swap=False)
    yield Note(f"{state} To finish:", (request.replacement_command,))


def _old_disk_notes(
    replacement: Replacement, survey: Survey, offers_swap: bool = True
) -> Iterator[Note]:
    old_pv, disk = replacement.record.old_pv, replacement.old_disk
    # If the PVs could not be read, the old PV probably still exists, so the note is shown.
    if "persistentvolumes" in survey.cluster.covered and old_pv not in survey.inventory.pvs:
        return
    if disk and survey.is_gone(disk):
        yield Note(f"The old PV {old_pv} is kept, but its disk no longer exists.")
        return
    disk_phrase = f"The old disk {disk.id}" if disk else "The old disk"
    text = f"{disk_phrase} is kept, on the PV {old_pv}. You pay for it until you delete it."
    swap_command = replace_command(f"pv/{old_pv}", replacement.claim)
    yield Note(f"{text} To swap back:", (swap_command,)) if offers_swap else Note(text)


def _statefulset_notes(plan: RestorePlan, survey: Survey) -> Iterator[Note]:
    restoration = plan.restoration
    former_claim = plan.template_pv.spec.claim_ref if plan.template_pv else None
    if former_claim is None or former_claim.key == restoration.claim or not restoration.snapshot:
        return
    for owner, workload in workloads_in(survey.inventory).items():
        if (
            owner.kind is Kind.STATEFULSET
            and former_claim.key in workload.claims
            and not plan.duplicate_of
        ):
            yield Note(
                f"To give the same data to the StatefulSet's claim {former_claim.key}:",
                (replace_command(restoration.source.id, former_claim.key),),
            )
