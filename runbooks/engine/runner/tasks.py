"""A task is one step of a repair, together with how far the run has got with it.

NotReached                      -> Waiting, when the step before it has finished
Waiting, Accepted, BackingOff   -> Sending, when the write is due and allowed
Sending                         -> Accepted, RunningInCloud or BackingOff, by the reply
RunningInCloud                  -> Accepted or BackingOff, when the operation ends
BackingOff                      -> Waiting, when a rule delays the retry
any state                       -> Finished
"""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from cloud.protocol import WriteReceipt
from playbooks.core.model.policy import Permission
from playbooks.core.model.step import Step
from playbooks.core.model.survey import ExtraReads, Survey
from playbooks.core.steps import manifests
from playbooks.core.steps.base import WaitStep, WriteStep
from playbooks.core.steps.effects import ClaimCreated, Effect, PvCreated
from playbooks.core.steps.footprint import Footprint, UnknownEffect, footprint_of
from playbooks.core.steps.requests import manual_command
from playbooks.core.wording.commands import Command
from runbooks.engine.runner.rerun import RerunCommand

NO_FOOTPRINT = Footprint(touched_ids=(), locks=())
DONE_WITH_ANOTHER_DISK = "done by the same VM update as another disk"


class Status(StrEnum):
    """A task's state as reports and audit records give it."""

    PLANNED = "planned"
    DONE = "done"
    SKIPPED = "skipped"
    REFUSED = "refused"
    FAILED = "failed"


@dataclass(frozen=True)
class NotReached:
    """An earlier step of the job has not finished."""


@dataclass(frozen=True)
class Waiting:
    """The step is the job's current one, and no request of its own is outstanding."""

    delay_reason: str | None = None  # Why a write that is due has not been sent.


@dataclass(frozen=True)
class Sending:
    """The audit record of the attempt is on disk, and no reply has been handled yet."""


@dataclass(frozen=True)
class RunningInCloud:
    """The cloud has started an operation, and will report how it ends."""

    cloud: str
    receipt: WriteReceipt
    poll_at: float


@dataclass(frozen=True)
class Accepted:
    """The server accepted the write, and no survey shows its effect yet."""

    resend_at: float
    delay_reason: str | None = None


@dataclass(frozen=True)
class BackingOff:
    """The last attempt failed with a temporary error, and the task is waiting to retry."""

    retry_at: float
    error: str


@dataclass(frozen=True)
class Finished:
    status: Status  # PLANNED means that the run ended while the cloud was still working on it.
    reason: str | None = None
    rerun_command: RerunCommand | None = None  # The command that would get past a refusal.
    # True if the step can never work, and the repair continues without it.
    is_impossible: bool = False
    declined: bool = False  # True if the user said no at the prompt.


TaskState = NotReached | Waiting | Sending | RunningInCloud | Accepted | BackingOff | Finished


@dataclass(frozen=True)
class History:
    # When the task left the state NotReached, and became its job's current task.
    reached_at: float | None = None
    # This is when the server first accepted the request, whether this run or someone else sent it.
    first_accepted_at: float | None = None
    attempts: int = 0
    unsent_attempts: int = 0  # The attempts that were stopped before their request left.
    rejected_attempts: int = 0  # The server answered that it did not carry out these attempts.
    request_ids: tuple[str, ...] = ()  # These are not in the audit log yet.
    # True if another task's VM update also carried out this task's detach.
    sent_with_other_task: bool = False


@dataclass(frozen=True)
class Consent:
    audit_text: str
    permissions: frozenset[Permission]
    touched_ids: frozenset[str]  # Everything that the person, or the flags, agreed to change.


@dataclass(frozen=True, eq=False)
class Task:
    id: int  # This is unique within its job.
    step: Step
    description: str
    command: Command | None = None
    # The next four fields are updated from the newest survey on which the write was judged.
    effect: Effect | None = None
    footprint: Footprint = NO_FOOTPRINT
    required_permissions: tuple[Permission, ...] = ()
    warnings: tuple[str, ...] = ()

    consent: Consent | None = None
    state: TaskState = NotReached()
    history: History = History()

    @classmethod
    def of(cls, id: int, step: Step, survey: Survey) -> "Task":
        wording = step.wording(survey)
        task = cls(id, step, wording.description, wording.watch_command).updated_from(survey)
        if task.effect is None or task.footprint is NO_FOOTPRINT:
            return task
        return replace(
            task,
            command=manual_command(task.effect, survey),
            required_permissions=task.footprint.permissions,
        )

    def updated_from(self, survey: Survey) -> "Task":
        """Returns the task with the effect and footprint that its write has on this survey."""
        if not isinstance(self.step, WriteStep):
            return self
        effect = self.step.effect(survey)
        try:
            return replace(self, effect=effect, footprint=footprint_of(effect))
        except UnknownEffect:
            # The safety rules refuse an effect that has no footprint.
            return replace(self, effect=effect)

    def with_state(self, state: TaskState, **history: Any) -> "Task":
        return replace(self, state=state, history=replace(self.history, **history))

    def with_delay_reason(self, reason: str) -> "Task":
        """Returns the task with the reason why its write, which is due, may not be sent yet."""
        match self.state:
            case Accepted():
                return self.with_state(replace(self.state, delay_reason=reason))
            case Waiting() | BackingOff():
                return self.with_state(Waiting(reason))
        return self

    def with_consent(self, audit_text: str, touched_ids: frozenset[str] | None = None) -> "Task":
        touched_ids = frozenset(self.footprint.touched_ids) if touched_ids is None else touched_ids
        return replace(
            self, consent=Consent(audit_text, frozenset(self.required_permissions), touched_ids)
        )

    @property
    def has_consent(self) -> bool:
        """Consent covers only the permissions and the objects that were shown when it was given."""
        return (
            self.consent is not None
            and self.consent.permissions.issuperset(self.required_permissions)
            and self.consent.touched_ids.issuperset(self.footprint.touched_ids)
        )

    def may_send_at(self, now: float) -> bool:
        match self.state:
            case Waiting():
                return True
            case Accepted(resend_at=earliest) | BackingOff(retry_at=earliest):
                return now >= earliest
        return False

    @property
    def status(self) -> Status:
        return self.state.status if isinstance(self.state, Finished) else Status.PLANNED

    @property
    def reason(self) -> str | None:
        return self.state.reason if isinstance(self.state, Finished) else None

    @property
    def rerun_command(self) -> RerunCommand | None:
        return self.state.rerun_command if isinstance(self.state, Finished) else None

    @property
    def skipped_as_impossible(self) -> bool:
        return isinstance(self.state, Finished) and self.state.is_impossible

    @property
    def ended_without_result(self) -> bool:
        """Whether the task is DONE only because volmedic stopped waiting for its effect."""
        return self.status is Status.DONE and self.reason not in (None, DONE_WITH_ANOTHER_DISK)

    @property
    def declined(self) -> bool:
        return isinstance(self.state, Finished) and self.state.declined

    @property
    def waiting_reason(self) -> str | None:
        """The error or the rule that the task is waiting on."""
        match self.state:
            case (
                Waiting(delay_reason=reason)
                | Accepted(delay_reason=reason)
                | BackingOff(error=reason)
            ):
                return reason
        return None

    @property
    def has_unfinished_attempt(self) -> bool:
        """Whether the audit log has the start of an attempt, and not its end."""
        return isinstance(self.state, Sending | RunningInCloud | Accepted)

    @property
    def attempts(self) -> int:
        return self.history.attempts

    @property
    def was_sent(self) -> bool:
        """Whether any of its requests may have reached the server."""
        return self.history.attempts > self.history.unsent_attempts

    @property
    def may_have_had_effect(self) -> bool:
        """Whether the server may have carried out any of its requests."""
        failed_attempts = self.history.unsent_attempts + self.history.rejected_attempts
        return self.history.attempts > failed_attempts and not self.skipped_as_impossible

    @property
    def writes(self) -> bool:
        return self.step.writes

    @property
    def extra_reads(self) -> ExtraReads:
        return (
            self.step.extra_reads if isinstance(self.step, WaitStep) else self.footprint.extra_reads
        )

    @property
    def diff(self) -> str | None:
        rewrite = self.footprint.file_rewrite
        return rewrite.file.diff(rewrite.new_content) if rewrite else None

    @property
    def manifest(self) -> dict[str, Any] | None:
        """The object that the task creates, if any, as it may be shown."""
        if isinstance(self.effect, PvCreated):
            return manifests.pv_manifest(self.effect.restoration.redacted, self.effect.disk)
        if isinstance(self.effect, ClaimCreated):
            return manifests.claim_manifest(self.effect.restoration.redacted)
        return None
