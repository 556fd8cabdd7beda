"""A finding's steps, and how far a run has got with each."""

from dataclasses import dataclass, field
from enum import StrEnum

from cloud.protocol import Receipt
from playbooks.findings import Finding
from playbooks.policy import Permission
from playbooks.safety import judge
from playbooks.safety.verdicts import Moment, Refusal
from playbooks.steps.base import Progress, Step
from playbooks.steps.gates import WriteGates
from playbooks.steps.machines import StopInstance
from playbooks.survey import Survey


class Status(StrEnum):
    PLANNED = "planned"
    DONE = "done"
    SKIPPED = "skipped"
    REFUSED = "refused"
    FAILED = "failed"


@dataclass(eq=False)
class Flight:
    """An operation in the cloud, shared by the tasks that went out in one call."""

    cloud: str
    receipt: Receipt
    look_at: float = 0


@dataclass(eq=False)
class Task:
    step: Step
    description: str
    command: str | None
    needs: tuple[Permission, ...]
    warnings: tuple[str, ...] = ()
    status: Status = Status.PLANNED
    reason: str | None = None
    go_on: str | None = None  # the command that would get past a refusal
    consent: str | None = None  # how it was given
    granted: frozenset[Permission] = frozenset()
    attempts: int = 0
    in_doubt: bool = False  # started, with no outcome on record yet
    announced: bool = False  # by a Kubernetes Event
    reached_at: float | None = None
    under_way_at: float | None = None
    next_try: float = 0
    last_error: str | None = None
    flight: Flight | None = None
    request_ids: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, step: Step, survey: Survey) -> "Task":
        return cls(step, step.describe(survey), step.command(survey), step.needs)

    @property
    def consented(self) -> bool:
        return self.consent is not None and self.granted >= set(self.needs)


@dataclass(eq=False)
class Job:
    finding: Finding
    tasks: list[Task]
    refusals: tuple[Refusal, ...] = ()  # of its first write, as things stood at the diagnosis
    deadline: float = float("inf")
    stopped: bool = False
    resolved: bool = False
    shown: bool = False  # its plan is on the screen already

    @classmethod
    def plan(cls, finding: Finding, survey: Survey) -> "Job":
        """Judges now all that can be judged before the first write."""
        job = cls(finding, [Task.of(step, survey) for step in finding.steps])
        first, fenced = True, False
        patched: frozenset[str] = frozenset()
        for task in job.tasks:
            if not task.step.writes or task.step.progress(survey) is Progress.DONE:
                continue
            judgement = judge(task.step, Moment(survey))
            if not fenced:
                task.needs, task.warnings = judgement.needs, judgement.warnings
            if first:
                job.refusals = judgement.refusals
            elif isinstance(task.step, WriteGates):  # as if the hosts before it were patched
                job.refusals += judge(task.step, Moment(survey, patched=patched)).refusals
            if isinstance(task.step, WriteGates):
                patched |= {task.step.where}
            first, fenced = False, fenced or isinstance(task.step, StopInstance)
        return job

    @property
    def open(self) -> list[Task]:
        return [] if self.stopped else [t for t in self.tasks if t.status is Status.PLANNED]

    @property
    def sure_writes(self) -> list[Task]:
        return [task for task in self.open if task.step.writes and not task.step.fallback]

    @property
    def spoilt(self) -> bool:
        return any(task.status in (Status.REFUSED, Status.FAILED) for task in self.tasks)


Work = tuple[Job, Task]
