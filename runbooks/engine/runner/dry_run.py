"""Tests the right to make each write, and makes none."""

from collections.abc import Sequence
from dataclasses import replace

from cloud.dialects import DIALECTS
from k8s.client import Client
from playbooks.core.model.step import Progress
from playbooks.core.model.survey import Gap, Survey
from playbooks.core.steps.requests import CloudRequest, Request, request_for
from playbooks.core.wording.text import join_names
from runbooks.engine import rights
from runbooks.engine.calls import CALL_ERRORS
from runbooks.engine.runner.jobs import Job
from runbooks.engine.runner.sending import Sender
from runbooks.engine.runner.tasks import Task
from runbooks.engine.runner.tracker import Tracker


def missing_lock_rights(client: Client, namespace: str) -> list[str]:
    return [
        str(right) for right in rights.lock_rights_in(namespace) if not client.is_allowed(*right)
    ]


def _request_to_test(task: Task, survey: Survey) -> Request | None:
    """Returns the request that the task would send, or None if it has nothing left to send."""
    if task.effect is None or task.step.progress(survey) is Progress.DONE:
        return None
    return request_for(task.effect, survey)


def lacks_rights(job: Job, sender: Sender) -> bool:
    """Whether a write that the job is certain to need is known to be denied."""
    try:
        return any(
            sender.missing_rights(request)
            for task in job.remaining_planned_writes
            if not task.step.schedule.is_optional
            if (request := _request_to_test(task, job.survey))
        )
    except CALL_ERRORS:
        return False


def check_rights(
    jobs: Sequence[Job],
    survey: Survey,
    sender: Sender,
    tracker: Tracker,
    known_missing_rights: list[str],
) -> list[Gap]:
    """Tests the right to make each write, and returns a gap for each test that could not run.

    `known_missing_rights` has the rights for locking that are already known to be missing.
    """
    gaps = []
    for planned_job in jobs:
        unreported_rights = known_missing_rights  # They are reported with the job's first write.
        for job, task in map(
            tracker.latest_job_task, [(planned_job, each) for each in planned_job.open_tasks]
        ):
            request = _request_to_test(task, survey)
            if request is None:
                tracker.record_dry_run(job, task)
                continue
            try:
                missing = sender.missing_rights(request)
            except CALL_ERRORS as error:
                missing = []
                gaps.append(Gap("rights", f"{task.step.action}: {error.message}"))
            reason = (
                "Your credentials do not have these rights: "
                f"{join_names([*unreported_rights, *missing], 10)}."
            )
            if missing and isinstance(request, CloudRequest):
                scope = DIALECTS[request.cloud].example_role_scope
                reason += f" volmedic's example roles allow writes only {scope}."
            if missing and task.step.schedule.is_optional and not unreported_rights:
                tracker.save(job.skip_impossible(task, reason, survey.ended_at))
            elif missing or unreported_rights:
                tracker.save(replace(job.refuse(task, reason), lacks_rights=True))
            else:
                tracker.record_dry_run(job, task)
            unreported_rights = []
    return list(dict.fromkeys(gaps))
