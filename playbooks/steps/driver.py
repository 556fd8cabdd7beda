"""Steps for a CSI driver that holds its own lock."""

from collections.abc import Callable
from dataclasses import dataclass, field

from playbooks.driver_locks import DriverLock
from playbooks.policy import Permission
from playbooks.steps.base import Progress, Wait, done_if
from playbooks.steps.cluster import PodDeletion
from playbooks.survey import Survey

FindLock = Callable[[Survey], DriverLock | None]


@dataclass(frozen=True)
class RestartDriver(PodDeletion):
    action = "restart-driver"
    find_lock: FindLock = field(compare=False)

    @property
    def needs(self) -> tuple[Permission, ...]:
        return (Permission.RESTART_DRIVER,)

    @property
    def where(self) -> str:
        return self.pod.node

    @property
    def locks(self) -> tuple[str, ...]:
        return (self.pod.key,)

    @property
    def facts(self) -> dict[str, str]:
        return {"pod uid": self.pod.uid}

    def progress(self, survey: Survey) -> Progress:
        if (deletion := super().progress(survey)) is not Progress.DUE:
            return deletion
        if not (survey.knows_use and "events" in survey.cluster.covered):
            return Progress.PENDING
        lock = self.find_lock(survey)
        if lock is None or lock.holder is None or lock.holder.uid != self.pod.uid:
            return Progress.DONE
        return Progress.PENDING if lock.cloud_work else Progress.DUE

    def describe(self, survey: Survey) -> str:
        return f"Restart {self.target}, and no other pod: the lock lives in its memory."

    def risk(self, survey: Survey) -> str | None:
        return (
            "A restart can cut a format or an fsck short, of any disk that this pod is working "
            "on. Read its log first, if you can."
        )


@dataclass(frozen=True)
class AwaitWorkload(Wait):
    subject: str  # a claim's key, or a disk's id
    text: str
    over: Callable[[Survey], bool] = field(compare=False)

    @property
    def target(self) -> str:
        return self.subject

    def progress(self, survey: Survey) -> Progress:
        return done_if(survey.can_end_a_wait and self.over(survey), Progress.PENDING)

    def describe(self, survey: Survey) -> str:
        return self.text

    def command(self, survey: Survey) -> str | None:
        return survey.kubectl("get", "events", "-A", "--field-selector=type=Warning", "--watch")
