"""Starts the writes that are due, and follows those that go on in the cloud."""

import time
from collections.abc import Sequence

from cloud.protocol import CloudError
from k8s.errors import KubeError
from playbooks.steps.base import CloudStep
from playbooks.survey import Survey
from runbooks.calls import CALL_ERRORS, backoff
from runbooks.connections import Connections
from runbooks.runner.admission import Admission
from runbooks.runner.effects import Effects
from runbooks.runner.jobs import Flight, Job, Status, Work
from runbooks.runner.ledger import Ledger

_FRESH_FOR = 5  # seconds for which a survey may be written on
_RESEND_AFTER = 120  # an accepted write that has shown no effect
_FIRST_RETRY = 1.0
_FIRST_RETRY_OF_A_CREATE = 5.0  # A lost reply must show in the lists first, or we make two.


class Writer:
    def __init__(
        self,
        connections: Connections,
        effects: Effects,
        admission: Admission,
        ledger: Ledger,
        reason: str | None,
    ) -> None:
        self.notes: list[str] = []
        self._connections = connections
        self._effects = effects
        self._admission = admission
        self._ledger = ledger
        self._reason = reason

    def write(self, due: Sequence[Work], active: Sequence[Job], survey: Survey) -> None:
        busy = {task.step.lane for job in active for task in job.tasks if task.flight} - {None}
        batches: dict[object, list[Work]] = {}
        for job, task in sorted(due, key=lambda work: not work[1].step.goes_first):
            batches.setdefault((task.step.action, task.step.batch or task), []).append((job, task))
        started: list[Work] = []
        read_at = (time.monotonic(), time.time())  # Only the second runs while a laptop sleeps.
        for batch in batches.values():
            lane = batch[0][1].step.lane
            if lane in busy or not self._admission.still_hold_locks(batch):
                continue
            age = max(time.monotonic() - read_at[0], time.time() - read_at[1])
            if age > _FRESH_FOR or self._connections.calls.quiet_for():
                break  # The next pass reads again.
            busy |= {lane} - {None}
            started += batch if self._start(batch, survey) else ()
        for work in started:
            self._leave_event(work, survey)

    def follow(self, active: Sequence[Job]) -> None:
        flights: dict[Flight, list[Work]] = {}
        for job in active:
            for task in job.open:
                if task.flight and time.monotonic() >= task.flight.look_at:
                    flights.setdefault(task.flight, []).append((job, task))
        for flight, batch in flights.items():
            try:
                running = self._connections.provider(flight.cloud).follow(flight.receipt)
            except CloudError as error:
                self._failed(batch, error)
                continue
            if running:
                flight.look_at = time.monotonic() + running.retry_after
                continue
            # It may have ended and changed nothing, or not show in the reads yet.
            again = time.monotonic() + backoff(batch[0][1].attempts, _FIRST_RETRY_OF_A_CREATE)
            for _, task in batch:
                task.flight, task.next_try = None, again

    def _start(self, batch: list[Work], survey: Survey) -> bool:
        """Whether the write may have taken effect."""
        for job, task in batch:
            self._ledger.intend(job, task, survey)
        step = batch[0][1].step
        try:
            receipt = self._effects.start([task.step for _, task in batch], survey)
        except CALL_ERRORS as error:
            self._failed(batch, error)
            return error.retryable and not error.throttled
        now = time.monotonic()
        flight = None
        if receipt.operation and isinstance(step, CloudStep):
            flight = Flight(step.cloud, receipt, now)
        for _, task in batch:
            task.request_ids += filter(None, [receipt.request_id])
            task.flight, task.next_try, task.last_error = flight, now + _RESEND_AFTER, None
            task.under_way_at = task.under_way_at or now
        return True

    def _failed(self, batch: list[Work], error: CloudError | KubeError) -> None:
        leader = batch[0][1]
        first = _FIRST_RETRY_OF_A_CREATE if leader.step.creates else _FIRST_RETRY
        wait = backoff(leader.attempts, first, error)
        again = time.monotonic() + wait  # One time for all, so that they retry as one batch.
        for job, task in batch:
            task.flight, task.next_try = None, again
            task.request_ids += filter(None, [error.request_id])
            if error.retryable:
                self._ledger.attempt_failed(job, task, error.message, wait)
            else:
                job.stopped = True
                cause = f"{error.message.rstrip('.')}. {error.hint}".strip()
                self._ledger.finish(job, task, Status.FAILED, cause)

    def _leave_event(self, work: Work, survey: Survey) -> None:
        job, task = work
        if task.announced or survey.offline:
            return
        task.announced, recorder = True, self._ledger.recorder
        why = f": {self._reason}" if self._reason else ""
        message = f"{recorder.actor} asked for {task.step.action} of {task.step.name}"
        try:
            self._effects.leave_event(
                job.finding, task.step, survey, f"{message} in run {recorder.run}{why}"
            )
        except KubeError as error:
            self.notes.append(f"No Kubernetes Event was left: {error.message}")
