"""Turns findings into jobs, and applies the safety rules that can run before the first write."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from playbooks.core.analysis.advice import with_safe_advice
from playbooks.core.model.finding import Finding
from playbooks.core.model.policy import Permission
from playbooks.core.model.step import Progress, Step
from playbooks.core.model.survey import Survey
from playbooks.core.safety import forbidding, judge, plan_time_refusals, snapshot_first
from playbooks.core.safety.verdicts import PodChangesInRun, Refusal, RuleContext
from playbooks.core.steps.volumes import SnapshotBeforeDetach
from runbooks.engine.runner.jobs import PROHIBITING_RULES, Job
from runbooks.engine.runner.tasks import NO_FOOTPRINT, Task


def plan_jobs(findings: Sequence[Finding], survey: Survey) -> list[Job]:
    """Plans all the jobs together, because a job may wait for a pod that another job repairs."""
    run = PodChangesInRun(
        pod_keys_under_repair=frozenset(key for each in findings for key in each.pod_keys_to_repair)
    )
    return [plan_job(finding, survey, run) for finding in findings]


def plan_job(finding: Finding, survey: Survey, pod_changes: PodChangesInRun | None = None) -> Job:
    context = RuleContext(survey, pod_changes=pod_changes or PodChangesInRun())
    job = _judged_job(finding, context)
    if not survey.policy.snapshot_first or job.refusals:
        return job
    return _judged_job(replace(finding, steps=tuple(_steps_with_snapshots(job))), context)


def _steps_with_snapshots(job: Job) -> Iterator[Step]:
    """Yields the job's steps, with a snapshot before the first write that puts a disk at risk."""
    protected_disks = set()
    for task in job.tasks:
        if not forbidding.refusals_for(task.required_permissions, job.survey.policy):
            for disk in snapshot_first.disks_at_risk(task.footprint, task.required_permissions):
                if disk not in protected_disks:
                    protected_disks.add(disk)
                    yield SnapshotBeforeDetach(disk, task.step)
        yield task.step


def _judged_job(finding: Finding, context: RuleContext) -> Job:
    survey = context.survey
    tasks = tuple(Task.of(number, step, survey) for number, step in enumerate(finding.steps))
    job = Job(with_safe_advice(survey, finding), tasks, survey)
    unfinished_writes = [
        t for t in tasks if t.effect and t.step.progress(survey) is not Progress.DONE
    ]
    job = _with_first_verdicts(
        job, [task for task in unfinished_writes if not task.footprint.is_retry_annotation], context
    )
    planned_writes = [job.task(t.id) for t in unfinished_writes if not t.step.schedule.is_fallback]
    refusals = [
        each for task in planned_writes for each in plan_time_refusals(task.footprint, context)
    ]
    for task in planned_writes:
        refusals += forbidding.refusals_for(task.required_permissions, survey.policy)
    # If the team has ruled the repair out, report only that. No flag overrides it, so the hint of
    # any other refusal would mislead.
    prohibitions = [each for each in refusals if each.rule in PROHIBITING_RULES]
    return replace(
        job, refusals=tuple(prohibitions[:1] or dict.fromkeys([*job.refusals, *refusals]))
    )


def _with_first_verdicts(job: Job, tasks: Sequence[Task], context: RuleContext) -> Job:
    """Adds the permissions, cautions and refusals that the rules give on the first survey."""
    vm_is_stopped, cautions = False, [job.finding.caution]
    refusals: list[Refusal] = []
    for task in tasks:
        assert task.effect
        judgement = judge(task.effect, context)
        if not task.step.schedule.is_fallback:
            cautions += judgement.cautions
        elif forbidding.refusals_for(task.footprint.permissions, context.survey.policy):
            cautions.append(
                f"The step {task.step.action} is forbidden, so the repair stops if it is needed."
            )
        # Once an earlier step has stopped the VM, a step no longer needs `unfenced`.
        if not vm_is_stopped:
            job = job.with_task(
                replace(
                    task,
                    required_permissions=judgement.required_permissions,
                    warnings=judgement.warnings,
                )
            )
        # Keep refusals only for the first write, a file rewrite or an unknown effect. The earlier
        # writes will change the facts of any other write.
        if task is tasks[0] or task.footprint.file_rewrite or task.footprint is NO_FOOTPRINT:
            # The plan's own snapshot steps will satisfy --snapshot-first.
            refusals += (e for e in judgement.refusals if e.rule != snapshot_first.RULE_NUMBER)
        if task.footprint.file_rewrite:
            context = replace(
                context, patched_hosts=context.patched_hosts | {task.step.subject.machine_name}
            )
        vm_is_stopped = vm_is_stopped or task.footprint.stops_or_terminates_vm
    caution = " ".join(dict.fromkeys(filter(None, cautions))) or None
    return replace(job, finding=replace(job.finding, caution=caution), refusals=tuple(refusals))


def _volume_of(job: Job) -> object:
    return job.finding.volume or job.finding.identity


class BatchLimit:
    """--batch: decides which volumes this run changes, and which it leaves for the next run."""

    def __init__(
        self, size: int | None, allowed: Collection[Permission], lacks_rights: Callable[[Job], bool]
    ) -> None:
        self._size = size
        self._allowed = set(allowed)
        self._lacks_rights = lacks_rights
        self._volumes: set[object] = set()

    def defer_excess_jobs(self, jobs: Sequence[Job]) -> list[Job]:
        if self._size is None:
            return list(jobs)
        candidates = [job for job in jobs if job.remaining_planned_writes]
        # Jobs that will be refused or denied come last, or they would fill every night's batch.
        # A denied job comes before a refused job, because other credentials may apply the plan.
        denied_jobs, refused_jobs = [], []
        for job in candidates:
            # A test of rights is an API call, so it is made only if it can change the batch.
            competes_for_a_place = len(self._volumes) < self._size < len(candidates)
            if self._will_be_refused(job):
                refused_jobs.append(job)
            elif competes_for_a_place and self._lacks_rights(job):
                denied_jobs.append(job)
            else:
                self._admit_if_there_is_room(job, self._size)
        for job in (*denied_jobs, *refused_jobs):
            self._admit_if_there_is_room(job, self._size)
        deferred_ids = {job.id for job in candidates if _volume_of(job) not in self._volumes}
        return [
            replace(j, deferred=True, stopped=True) if j.id in deferred_ids else j for j in jobs
        ]

    def _admit_if_there_is_room(self, job: Job, size: int) -> None:
        if len(self._volumes) < size and not job.is_prohibited:
            self._volumes.add(_volume_of(job))

    def _will_be_refused(self, job: Job) -> bool:
        permissions = {
            each for task in job.remaining_planned_writes for each in task.required_permissions
        }
        return bool(job.refusals) or not self._allowed >= permissions
