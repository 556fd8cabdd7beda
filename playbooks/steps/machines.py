"""Steps that change a VM in the cloud."""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar

from cloud.dialects import DIALECTS
from cloud.model import Hold, Power, Ref
from cloud.protocol import Change, Verb
from playbooks.policy import Permission
from playbooks.steps.base import CloudStep, Place, Progress, done_if
from playbooks.survey import Survey
from playbooks.text import span


@dataclass(frozen=True)
class VmStep(CloudStep):
    verb: ClassVar[Verb]
    place: Place

    @property
    def vm(self) -> Ref:
        return self.place.the_vm

    @property
    def cloud(self) -> str:
        return self.vm.cloud

    @property
    def target(self) -> str:
        return self.vm.id

    @property
    def name(self) -> str:
        return self.vm.name

    @property
    def where(self) -> str:
        return self.place.label

    @property
    def locks(self) -> tuple[str, ...]:
        return (self.vm.key,)

    @property
    def facts(self) -> dict[str, str]:
        return self.place.facts

    @property
    def reads_vms(self) -> tuple[Ref, ...]:
        return (self.vm,)

    @property
    def lane(self) -> str | None:
        return self.vm.key if DIALECTS[self.cloud].whole_vm_updates else None

    @property
    def batch(self) -> str | None:
        return self.vm.key

    def change(self, survey: Survey) -> Change:
        return Change(self.verb, self.vm, self.reads, self.place.vm_uid)

    def due_when_idle(self, survey: Survey) -> Progress:
        vm = survey.vm(self.vm)
        return Progress.PENDING if vm and vm.updating else Progress.DUE


@dataclass(frozen=True)
class Detach(VmStep):
    action = "detach"
    verb = Verb.DETACH
    disk: Ref
    restarts_attach: bool = False
    attach_began: datetime | None = None

    @property
    def target(self) -> str:
        return self.disk.id

    @property
    def name(self) -> str:
        return self.disk.name

    @property
    def locks(self) -> tuple[str, ...]:
        return (self.disk.key,)

    @property
    def reads(self) -> tuple[Ref, ...]:
        return (self.disk,)

    @property
    def batch(self) -> str | None:
        return self.lane

    def progress(self, survey: Survey) -> Progress:
        return done_if(self.has_left(survey), self.due_when_idle(survey))

    def has_left(self, survey: Survey) -> bool:
        hold = survey.hold(self.disk, self.vm)
        if hold is Hold.DETACHED or not self.restarts_attach:
            return hold is Hold.DETACHED
        # Kubernetes may attach it to the same VM again between two of our reads.
        began = {link.attached_at for link in survey.view(self.vm).links(self.disk, self.vm)}
        return hold is Hold.ATTACHED or bool(began - {None, self.attach_began})

    def under_way(self, survey: Survey) -> bool:
        return survey.hold(self.disk, self.vm) in (Hold.DETACHING, Hold.BUSY)

    def describe(self, survey: Survey) -> str:
        again = " again" if self.under_way(survey) else ""
        grace = span(survey.grace(self.cloud))
        return f"Ask{again} for an ordinary detach from {self.where}, and give it {grace}."

    def risk(self, survey: Survey) -> str | None:
        return DIALECTS[self.cloud].detach_risk


@dataclass(frozen=True)
class ForceDetach(Detach):
    action = "force-detach"
    verb = Verb.FORCE_DETACH
    fallback = True

    @property
    def needs(self) -> tuple[Permission, ...]:
        return (Permission.FORCE_DETACH,)

    def progress(self, survey: Survey) -> Progress:
        return done_if(self.has_left(survey))

    def describe(self, survey: Survey) -> str:
        return f"Only if it is still stuck: force it off {self.where}."

    def risk(self, survey: Survey) -> str | None:
        return f"Forcing loses any writes that {self.where} has not flushed, and cannot be undone."

    def aftercare(self, survey: Survey) -> str | None:
        return f"{self.name} was forced off {self.where}: check its filesystem."


@dataclass(frozen=True)
class StopInstance(VmStep):
    action = "stop-instance"
    verb = Verb.STOP

    @property
    def needs(self) -> tuple[Permission, ...]:
        return (Permission.STOP_INSTANCE,)

    def progress(self, survey: Survey) -> Progress:
        power = survey.view(self.vm).power(self.vm)
        return done_if(power.fenced, Progress.PENDING if power is Power.STOPPING else Progress.DUE)

    def describe(self, survey: Survey) -> str:
        return f"Stop {self.name} ({self.where}) so that it cannot write, and see it stopped."

    def risk(self, survey: Survey) -> str | None:
        vm = survey.vm(self.vm)
        group = (
            f"Its scaling group {vm.scaling_group}" if vm and vm.scaling_group else "An autoscaler"
        )
        return (
            f"Everything on {self.where} stops, and its local disks may be wiped. {group} may "
            "then terminate it, with any volume that is set to be deleted on termination."
        )

    def prior(self, survey: Survey) -> dict[str, str]:
        return self.place.facts | {"vm": self.vm.id}

    def aftercare(self, survey: Survey) -> str | None:
        return (
            f"{self.name} ({self.where}) is left stopped. Replace it, or start it again: "
            f"`volmedic undo {survey.policy.run}`"
        )


@dataclass(frozen=True)
class StartInstance(VmStep):
    action = "start-instance"
    verb = Verb.START

    def progress(self, survey: Survey) -> Progress:
        power = survey.view(self.vm).power(self.vm)
        return done_if(
            power is Power.RUNNING, Progress.PENDING if power is Power.STOPPING else Progress.DUE
        )

    def describe(self, survey: Survey) -> str:
        return f"Start {self.name} ({self.where}) again."
