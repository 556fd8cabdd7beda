"""After a round of steps, decides which findings are resolved and what to tell the user."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cloud.model import Ref
from playbooks.core.model.finding import Finding, Severity
from playbooks.core.model.survey import Survey
from playbooks.core.wording.commands import Note
from playbooks.core.wording.names import short_node_name
from playbooks.core.wording.text import join_names
from runbooks.engine.runner.jobs import Job
from runbooks.engine.runner.planning import plan_job
from runbooks.engine.runner.tasks import Status

_MAX_NODES_NAMED = 5


@dataclass(frozen=True)
class Resolution:
    jobs: list[Job]  # Every job to report, including those for findings that are new.
    next_round_findings: list[
        Finding
    ]  # The new findings on volumes for which this round only waited.


def resolve(
    earlier_jobs: Sequence[Job],
    jobs_of_round: Sequence[Job],
    survey: Survey,
    findings: list[Finding],
) -> Resolution:
    """Decides which jobs are resolved. `findings` is the diagnosis from after the round."""
    completed_jobs = [
        job for job in jobs_of_round if job.tasks and not (job.stopped or job.unsuccessful)
    ]
    awaited_volumes = {
        job.finding.volume_or_claim for job in completed_jobs if not job.finding.has_writes
    }
    repaired_volumes = {
        job.finding.volume_or_claim for job in completed_jobs if job.finding.has_writes
    }
    findings = [each for each in findings if not _pod_is_starting(each, repaired_volumes, survey)]
    remaining_identities = {
        each.identity for each in findings if not _is_harmless_remainder(each, completed_jobs)
    }
    if survey.has_transient_gap and not survey.disk_references_were_read:
        # Trust the completed jobs. Their last step saw the fault end, and this survey failed to
        # read the objects again.
        remaining_identities -= {job.finding.identity for job in completed_jobs}

    # If a job only waited and its volume still has a finding, that finding replaces the job.
    changed_findings = [
        each for each in findings if each.volume_or_claim in awaited_volumes - repaired_volumes
    ]
    changed_volumes = {each.volume_or_claim for each in changed_findings}
    jobs = list(earlier_jobs)
    for job in jobs_of_round:
        if (
            job in completed_jobs
            and not job.finding.has_writes
            and job.finding.volume_or_claim in changed_volumes
        ):
            continue
        # If the survey has gaps, only a completed job can count as resolved.
        can_confirm = not survey.gaps or job in completed_jobs
        finding_is_gone = job.finding.identity not in remaining_identities
        jobs.append(replace(job, resolved=can_confirm and finding_is_gone and not job.unsuccessful))

    reported_identities = {job.finding.identity for job in jobs}
    next_round = [each for each in changed_findings if each.identity not in reported_identities]
    # A repair that failed is reported once, though its fault may now show on another node.
    failed_repairs = {
        (job.finding.code, job.finding.volume_or_claim) for job in jobs_of_round if job.unsuccessful
    }
    new_findings = [
        each
        for each in findings
        if each.identity not in reported_identities and each not in next_round
    ]
    new_findings = [
        each
        for each in new_findings
        if not (each.volume_or_claim and (each.code, each.volume_or_claim) in failed_repairs)
    ]
    return Resolution(jobs + [plan_job(finding, survey) for finding in new_findings], next_round)


def follow_up_notes(job: Job, survey: Survey) -> Iterator[Note]:
    job_sent_a_write = any(task.was_sent for task in job.tasks)
    for task in job.tasks:
        is_finished_wait = job_sent_a_write and not task.writes and task.status is Status.DONE
        has_run = task.may_have_had_effect or is_finished_wait
        if has_run and (note := task.step.follow_up_note(survey)):
            yield note
    yield from _pending_write_notes(job)


def unready_node_notes(jobs: Sequence[Job], survey: Survey) -> Iterator[Note]:
    """Yields a note about the nodes that are still NotReady after their volumes were repaired."""
    names = {job.finding.node for job in jobs if job.resolved and job.finding.has_writes}
    nodes = survey.inventory.nodes
    if unready := sorted(name for name, node in nodes.items() if name in names and not node.ready):
        host_names = join_names(
            [short_node_name(name, nodes) for name in unready], _MAX_NODES_NAMED
        )
        verb = "is" if len(unready) == 1 else "are"
        yield Note(f"{host_names} {verb} still NotReady. volmedic does not repair nodes.")


def _pending_write_notes(job: Job) -> Iterator[Note]:
    sent_tasks = [
        t for t in job.tasks if t.may_have_had_effect and not t.footprint.is_retry_annotation
    ]
    if (
        job.stopped
        and sent_tasks
        and (sent_tasks[-1].status is not Status.DONE or sent_tasks[-1].reason)
    ):
        step = sent_tasks[-1].step
        yield Note(
            f"The {step.action} of {step.subject.name} was requested, and may still take effect. "
            "Run the same command again to finish the repair.",
            template_for_several=(
                f"The {step.action} of {{}} was requested, and may still take effect. Run the same "
                "command again to finish the repair."
            ),
            subject_name=step.subject.name,
        )


def _is_harmless_remainder(finding: Finding, completed_jobs: Sequence[Job]) -> bool:
    """Whether the finding is only an informational leftover of a completed repair.

    An example is a repaired resize that now only waits for a pod to mount the volume.
    """
    informational = finding.severity is Severity.INFO and not finding.steps
    repaired_findings = (job.finding for job in completed_jobs if job.finding.has_writes)
    return informational and any(
        each.identity == finding.identity and each.cause != finding.cause
        for each in repaired_findings
    )


def _pod_is_starting(
    finding: Finding, repaired_volumes: set[Ref | str | None], survey: Survey
) -> bool:
    """Whether the finding only shows that a pod is still mounting its repaired disk."""
    disk = finding.volume
    chain = survey.inventory.chains.get(disk) if disk and disk in repaired_volumes else None
    if chain is None or not finding.code.is_normal_just_after_attach:
        return False
    return all(
        survey.placement_on_node(chain, pod.node).ready_to_mount for pod in chain.waiting_pods
    )
