"""Every change of a task's status goes through here, to the audit log and to the screen."""

from dataclasses import asdict

from playbooks.survey import Survey
from runbooks.audit import Record, Recorder
from runbooks.runner.consent import Denial
from runbooks.runner.jobs import Job, Status, Task
from runbooks.terminal import Terminal


class Ledger:
    def __init__(self, recorder: Recorder, terminal: Terminal) -> None:
        self.recorder = recorder
        self._terminal = terminal

    def intend(self, job: Job, task: Task, survey: Survey) -> None:
        task.command = task.step.command(survey)
        self.recorder.append(
            "step-started",
            **_about(job, task),
            attempt=task.attempts + 1,
            consent=task.consent,
            evidence=[asdict(each) for each in job.finding.evidence],
            prior=task.step.prior(survey),
        )
        task.attempts += 1
        task.in_doubt = True
        again = f" (attempt {task.attempts})" if task.attempts > 1 else ""
        self._terminal.progress(f"{task.step.action} {task.step.name}: started{again}")

    def attempt_failed(self, job: Job, task: Task, cause: str, wait: float) -> None:
        task.last_error = cause
        self.record(job, task, Status.FAILED, cause, will_retry=True)
        self._terminal.progress(
            f"{task.step.action} {task.step.name}: attempt {task.attempts} failed: "
            f"{cause.rstrip('.')}. Looking again in {wait:.1f}s.",
            "yellow",
        )

    def finish(self, job: Job, task: Task, status: Status, reason: str | None = None) -> None:
        task.status, task.reason, task.flight = status, reason, None
        self.record(job, task, status, reason)
        if status in (Status.DONE, Status.FAILED):
            line = f"{task.step.action} {task.step.name}: {reason or status}"
            self._terminal.progress(line, "red" if status is Status.FAILED else "")

    def refuse(self, job: Job, task: Task, denial: Denial | None) -> None:
        if denial:
            job.stopped, task.go_on = True, denial.go_on
            self.finish(job, task, Status.REFUSED, denial.reason)

    def record(
        self, job: Job, task: Task, status: Status, reason: str | None, **more: bool
    ) -> None:
        ids, task.request_ids = task.request_ids, []
        about = _about(job, task)
        self.recorder.append(
            "step-finished", **about, status=status, reason=reason, request_ids=ids, **more
        )
        task.in_doubt = False


def _about(job: Job, task: Task) -> Record:
    finding = job.finding
    return {
        "action": task.step.action,
        "target": task.step.target,
        "needs": task.needs,
        "command": task.command,
        "code": finding.code,
        "summary": finding.summary,
        "pvc": finding.pvc,
    }
