"""Whether a job may start, and whether a step that is reached has its consent."""

import time
from collections.abc import Sequence
from functools import partial

from k8s.errors import KubeError
from k8s.lease import LockRefused
from playbooks.survey import Survey
from runbooks.calls import Calls
from runbooks.runner.consent import Consent, Denial, alike
from runbooks.runner.jobs import Job, Status, Task, Work
from runbooks.runner.ledger import Ledger
from runbooks.runner.locks import Locks


class Admission:
    def __init__(self, consent: Consent, locks: Locks, ledger: Ledger, calls: Calls) -> None:
        self.time_at_prompts = 0.0
        self._consent = consent
        self._locks = locks
        self._ledger = ledger
        self._calls = calls

    def refuse_the_unsafe(self, jobs: Sequence[Job], survey: Survey) -> None:
        """What no consent could change. A dry run stops here."""
        for job in jobs:
            sure = job.sure_writes
            denials = [self._consent.unnamed(job, task, survey.target) for task in sure]
            if job.refusals:
                denials = [Denial(" ".join(map(str, job.refusals)))]
            for task, denial in zip(sure, denials, strict=False):
                self._ledger.refuse(job, task, denial)

    def admit(self, jobs: Sequence[Job], survey: Survey) -> None:
        """A job starts only with every permission that it is sure to need."""
        if not self._consent.asks:
            self.obtain([(job, task) for job in jobs for task in job.sure_writes], survey)
        for job in jobs:
            self._lock(job)
        upfront = [
            (job, task)
            for job in jobs
            for index, task in enumerate(job.sure_writes)
            if index == 0 or task.needs
        ]
        self.obtain(upfront, survey)

    def obtain(self, work: Sequence[Work], survey: Survey) -> bool:
        """Whether a person was asked, which leaves the survey stale."""
        consent = self._consent
        lacking = [(job, task) for job, task in work if not task.consented]
        denials = [consent.without_asking(job, task, survey.target) for job, task in lacking]
        for (job, task), denial in zip(lacking, denials, strict=True):
            self._ledger.refuse(job, task, denial)
        asked = False
        for group in alike(lacking) if consent.asks else ():
            if group := [(job, task) for job, task in group if not job.stopped]:
                asked, began = True, time.monotonic()
                denial = consent.ask(group, survey)
                self.time_at_prompts += time.monotonic() - began
                for job, task in group:
                    self._ledger.refuse(job, task, denial)
        return asked

    def still_hold_locks(self, batch: Sequence[Work]) -> bool:
        """Asked side by side, so that a big batch on a slow link is still written while fresh."""
        errors = self._calls.each([partial(self._confirm, task) for _, task in batch])
        for (job, task), error in zip(batch, errors, strict=True):
            if isinstance(error, LockRefused):
                self._ledger.refuse(job, task, Denial(f"Rule 12: {error}. Diagnose again."))
            elif error:
                task.last_error = f"its lock could not be confirmed: {error.message}"
        return not any(errors)

    def _confirm(self, task: Task) -> LockRefused | KubeError | None:
        try:
            for subject in task.step.locks:
                self._locks.confirm(subject)
        except (LockRefused, KubeError) as error:
            return error
        return None

    def _lock(self, job: Job) -> None:
        writes = [task for task in job.open if task.step.writes]
        try:
            for subject in sorted({each for task in writes for each in task.step.locks}):
                self._calls.read("lock", subject, partial(self._locks.acquire, subject))
        except LockRefused as refusal:
            self._ledger.refuse(job, writes[0], Denial(f"Rule 12: {refusal}."))
        except KubeError as error:
            job.stopped = True
            reason = f"Rule 12: no lock: {error.message}. Check --lock-namespace and your rights."
            status = Status.FAILED if error.retryable else Status.REFUSED
            self._ledger.finish(job, writes[0], status, reason)
