"""Gather; take each job's next due step; ask the rules; get consent; record; write; repeat."""

import time
from collections.abc import Callable, Sequence
from datetime import timedelta

from playbooks.findings import Severity
from playbooks.safety import judge
from playbooks.safety.verdicts import Moment
from playbooks.steps.base import Progress, Step
from playbooks.steps.waits import DiskWait
from playbooks.survey import Survey
from playbooks.text import count, span
from runbooks.calls import Calls
from runbooks.runner.admission import Admission
from runbooks.runner.consent import Denial
from runbooks.runner.jobs import Job, Status, Task, Work
from runbooks.runner.ledger import Ledger
from runbooks.runner.writer import Writer
from runbooks.terminal import Terminal

_QUICKEST_PASS = 0.2
_SLOWEST_PASS = 10.0
_ROLLBACK_TIME = 60


class Runner:
    def __init__(
        self,
        look: Callable[[Sequence[Step]], Survey],
        admission: Admission,
        writer: Writer,
        ledger: Ledger,
        calls: Calls,
        terminal: Terminal,
    ) -> None:
        self._look = look
        self._admission = admission
        self._writer = writer
        self._ledger = ledger
        self._calls = calls
        self._terminal = terminal

    def run(self, jobs: Sequence[Job], survey: Survey) -> None:
        self._admission.admit(jobs, survey)
        began = changed = self._now()
        for job in jobs:
            job.deadline = began + survey.policy.timeout.total_seconds()
        while active := [job for job in jobs if job.open]:
            before = _marks(jobs)
            latest = max(job.deadline for job in active)
            self._calls.deadline = latest + self._admission.time_at_prompts
            self._writer.follow(active)
            read_at = time.monotonic()
            earlier, survey = survey, self._look([t.step for job in active for t in job.tasks])
            cost = time.monotonic() - read_at
            moment = Moment(survey, earlier)
            due = [(job, task) for job in active if (task := self._advance(job, jobs, moment))]
            if not self._admission.obtain(due, survey):
                self._writer.write([work for work in due if not work[0].stopped], active, survey)
            if _marks(jobs) != before:
                changed = self._now()
            elif waiting := [(job, job.open[0]) for job in jobs if job.open]:
                self._pause(waiting, began, changed, cost)

    def _now(self) -> float:
        """Time spent at a prompt does not count against --timeout."""
        return time.monotonic() - self._admission.time_at_prompts

    def _advance(self, job: Job, jobs: Sequence[Job], moment: Moment) -> Task | None:
        """Settles what is over, and returns the task whose write is due."""
        fresh = moment.fresh
        while job.open:
            task = job.open[0]
            task.reached_at = task.reached_at or self._now()
            progress = task.step.progress(fresh)
            if task.flight is None and progress is Progress.DONE:
                acted = task.attempts or not task.step.writes
                self._ledger.finish(job, task, Status.DONE if acted else Status.SKIPPED)
            elif cause := task.step.failure(fresh):
                self._fail(job, task, cause, fresh)
            elif cause := self._pointless(job, task, jobs, fresh):
                self._give_up(job, task, cause, fresh)
            elif self._now() > job.deadline:
                self._time_out(job, task, fresh)
            elif progress is not Progress.DONE and self._gives_way(job, task, progress, moment):
                status = Status.DONE if task.attempts else Status.SKIPPED
                self._ledger.finish(job, task, status, "asked for, but it has not worked in time")
            else:
                return self._if_due(job, task, progress, moment)
        return None

    def _if_due(self, job: Job, task: Task, progress: Progress, moment: Moment) -> Task | None:
        ready = progress is Progress.DUE and not task.flight and time.monotonic() >= task.next_try
        if not task.step.writes or not (ready or task.step.judged_while_pending):
            return None
        gentle = job.tasks[job.tasks.index(task) - 1] if task.step.fallback else None
        judgement = judge(task.step, _after(gentle, moment))
        if judgement.refusals:
            self._ledger.refuse(job, task, Denial(" ".join(map(str, judgement.refusals))))
            return None
        if judgement.delays:
            task.last_error = judgement.delays[0].reason
            return None
        task.needs, task.warnings = judgement.needs, judgement.warnings
        return task if ready else None

    def _gives_way(self, job: Job, task: Task, progress: Progress, moment: Moment) -> bool:
        """A fallback is reached once no rule asks it to wait."""
        following = job.open[1:2]
        if not (following and following[0].step.fallback):
            return False
        asked = task.attempts or progress is Progress.PENDING
        if task.under_way_at is None and asked and task.step.under_way(moment.fresh):
            task.under_way_at = time.monotonic()
        # An operation that the VM no longer shows as running is about to report its end.
        if task.under_way_at is None or (task.flight and progress is not Progress.PENDING):
            return False
        return not judge(following[0].step, _after(task, moment)).delays

    def _pointless(self, job: Job, task: Task, jobs: Sequence[Job], fresh: Survey) -> str | None:
        patience = task.step.gives_up_after(fresh)
        if (
            patience
            and task.reached_at
            and self._now() - task.reached_at > patience.total_seconds()
        ):
            return f"none came in {span(patience)}"
        waited_for = task.step.disk if isinstance(task.step, DiskWait) else job.finding.volume
        for other in jobs if waited_for and not task.step.writes else ():
            stands = other.spoilt or not other.tasks
            same = other is not job and other.finding.volume == waited_for
            if same and stands and other.finding.severity is Severity.CRITICAL:
                return f"{other.finding.code} still keeps the pod from its disk"
        return None

    def _give_up(self, job: Job, task: Task, cause: str, fresh: Survey) -> None:
        if task.step.rollback:
            self._fail(job, task, cause, fresh)
        else:
            self._ledger.finish(job, task, Status.SKIPPED, cause)

    def _time_out(self, job: Job, task: Task, fresh: Survey) -> None:
        limit = span(fresh.policy.timeout)
        if task.step.outlives_timeout and task.step.under_way(fresh):
            job.stopped = True
            reason = f"still running after {limit}; the same command picks it up"
            self._ledger.finish(job, task, Status.PLANNED, reason)
            return
        cause = task.last_error or next((gap.reason for gap in fresh.gaps), None)
        self._fail(job, task, f"not done within {limit}" + (f": {cause}" if cause else ""), fresh)

    def _fail(self, job: Job, task: Task, cause: str, fresh: Survey) -> None:
        job.stopped = True
        self._ledger.finish(job, task, Status.FAILED, cause)
        if step := task.step.rollback:
            index = job.tasks.index(task) + 1
            for later in job.tasks[index:]:
                self._ledger.finish(job, later, Status.SKIPPED, "the run stopped before it")
            rollback = Task.of(step, fresh)
            rollback.consent = "part of the step that it reverses"
            rollback.granted = frozenset(rollback.needs)
            job.tasks.insert(index, rollback)
            job.stopped, job.deadline = False, self._now() + _ROLLBACK_TIME

    def _pause(self, waiting: Sequence[Work], began: float, changed: float, cost: float) -> None:
        job, task = waiting[0]
        more = f", and {count(len(waiting) - 1, 'other')}" if len(waiting) > 1 else ""
        spent, limit = (timedelta(seconds=at - began) for at in (self._now(), job.deadline))
        what = f"{task.step.action} {task.step.name}{more}: waiting"
        self._terminal.waiting(what, f"{span(spent)} of {span(limit)}")
        # The longer nothing moves, the less often we look: the servers are having a bad night.
        pause = min(_SLOWEST_PASS, max(_QUICKEST_PASS, cost, (self._now() - changed) / 8))
        pause = max(pause, self._calls.quiet_for())
        time.sleep(max(0, min(pause, min(job.deadline for job, _ in waiting) - self._now())))


def _after(gentle: Task | None, moment: Moment) -> Moment:
    if gentle is None or gentle.under_way_at is None:
        return moment
    spent = timedelta(seconds=time.monotonic() - gentle.under_way_at)
    return Moment(moment.fresh, moment.earlier, spent)


def _marks(jobs: Sequence[Job]) -> list[object]:
    return [(task.status, task.attempts, task.consent) for job in jobs for task in job.tasks]
