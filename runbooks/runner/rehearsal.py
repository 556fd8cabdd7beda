"""A dry run's last part: tests the right to each write, and makes none."""

from collections.abc import Sequence

from k8s.client import Client
from playbooks.steps.base import Progress
from playbooks.survey import Gap, Survey
from playbooks.text import listing
from runbooks import rights
from runbooks.calls import CALL_ERRORS
from runbooks.runner.consent import Denial
from runbooks.runner.effects import Effects
from runbooks.runner.jobs import Job, Status
from runbooks.runner.ledger import Ledger


def missing_lock_rights(client: Client, namespace: str) -> list[str]:
    return [str(right) for right in rights.to_lock(namespace) if not client.may(*right)]


def rehearse(
    jobs: Sequence[Job], survey: Survey, effects: Effects, ledger: Ledger, for_locks: list[str]
) -> list[Gap]:
    gaps = []
    for job in jobs:
        lacking = for_locks
        for task in job.open:
            if task.step.writes and task.step.progress(survey) is not Progress.DONE:
                try:
                    lacking = lacking + effects.missing_rights(task.step, survey)
                except CALL_ERRORS as error:
                    gaps.append(Gap("rights", f"{task.step.action}: {error.message}"))
                if lacking:
                    denial = Denial(f"These credentials lack: {listing(lacking, 10)}.")
                    ledger.refuse(job, task, denial)
                    lacking = []
                    continue
            ledger.record(job, task, Status.PLANNED, "dry run")
    return list(dict.fromkeys(gaps))
