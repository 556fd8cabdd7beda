"""What every step has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from typing import ClassVar

from cloud.dialects import DIALECTS
from cloud.model import Ref
from cloud.protocol import Change
from playbooks.policy import Permission
from playbooks.site import Site
from playbooks.survey import Survey
from playbooks.text import shell


class Progress(Enum):
    DUE = "due"
    PENDING = "pending"
    DONE = "done"


@dataclass(frozen=True)
class Place:
    """A machine as it was when the step was planned. Names get reused; uids do not."""

    node: str | None
    vm: Ref | None
    node_uid: str = ""
    vm_uid: str = ""

    @classmethod
    def of(cls, survey: Survey, site: Site) -> "Place":
        vm = survey.vm(site.vm)
        return cls(
            site.name, site.vm, site.node.uid if site.node else "", vm.unique_id if vm else ""
        )

    @property
    def label(self) -> str:
        return self.node or (self.vm.name if self.vm else "")

    @property
    def the_vm(self) -> Ref:
        assert self.vm
        return self.vm

    @property
    def facts(self) -> dict[str, str]:
        vm = self.vm.key if self.vm else ""
        return {"node": self.node or "", "node uid": self.node_uid, "vm": vm, "vm uid": self.vm_uid}


class Step(ABC):
    action: ClassVar[str]
    writes: ClassVar[bool] = True
    fallback: ClassVar[bool] = False  # reached only if the step before it has not worked
    outlives_timeout: ClassVar[bool] = False  # still running then is no failure
    reads_snapshots: ClassVar[bool] = False
    creates: ClassVar[bool] = False
    goes_first: ClassVar[bool] = False  # other writes in its lane fail until it is done
    judged_while_pending: ClassVar[bool] = False

    @property
    @abstractmethod
    def target(self) -> str: ...

    @property
    def name(self) -> str:
        """What a person types to consent."""
        return self.target

    @property
    def where(self) -> str:
        """Like steps at one place are confirmed together."""
        return ""

    @property
    def needs(self) -> tuple[Permission, ...]:
        """Whatever the survey says; a safety rule may add more."""
        return ()

    @property
    def locks(self) -> tuple[str, ...]:
        return ()

    @property
    def facts(self) -> dict[str, str]:
        """What a saved plan rests on."""
        return {}

    @property
    def reads(self) -> tuple[Ref, ...]:
        """Disks that later surveys must show."""
        return ()

    @property
    def reads_vms(self) -> tuple[Ref, ...]:
        return ()

    @property
    def batch(self) -> str | None:
        """Due steps of one action and one batch become one call."""
        return None

    @property
    def lane(self) -> str | None:
        """A lane carries one write at a time."""
        return None

    @property
    def rollback(self) -> "Step | None":
        """What to do if this step fails."""
        return None

    @abstractmethod
    def progress(self, survey: Survey) -> Progress: ...

    @abstractmethod
    def describe(self, survey: Survey) -> str: ...

    @abstractmethod
    def command(self, survey: Survey) -> str | None:
        """What a person would type to do it by hand."""

    def under_way(self, survey: Survey) -> bool:
        """Whether the other side shows that it has the request."""
        return self.progress(survey) is Progress.PENDING

    def failure(self, survey: Survey) -> str | None:
        """Why waiting any longer is pointless."""
        return None

    def gives_up_after(self, survey: Survey) -> timedelta | None:
        """For a wait on what may rightly never come."""
        return None

    def risk(self, survey: Survey) -> str | None:
        """Said next to the prompt."""
        return None

    def detail(self) -> str | None:
        """A diff, shown before consent."""
        return None

    def prior(self, survey: Survey) -> dict[str, str]:
        """For the audit log: what `undo` needs."""
        return {}

    def aftercare(self, survey: Survey) -> str | None:
        """What is left to do once it is done."""
        return None


class Wait(Step):
    action = "wait"
    writes = False


class CloudStep(Step):
    @property
    @abstractmethod
    def cloud(self) -> str: ...

    @abstractmethod
    def change(self, survey: Survey) -> Change: ...

    def command(self, survey: Survey) -> str | None:
        view = survey.views.get(self.cloud)
        return shell(
            *DIALECTS[self.cloud].command(self.change(survey), view.region if view else "")
        )


def done_if(condition: object, otherwise: Progress = Progress.DUE) -> Progress:
    return Progress.DONE if condition else otherwise
