"""Updates of a VM that take no disk from anyone."""

from dataclasses import dataclass, replace

from cloud.model import Ref
from cloud.protocol import Change, Verb
from playbooks.steps.base import Progress, done_if
from playbooks.steps.machines import VmStep
from playbooks.survey import Survey
from playbooks.text import listing


@dataclass(frozen=True)
class DropDeletedDisks(VmStep):
    action = "drop-deleted-disks"
    verb = Verb.DROP_DISKS
    goes_first = True
    disks: tuple[Ref, ...]

    @property
    def reads(self) -> tuple[Ref, ...]:
        return self.disks

    @property
    def facts(self) -> dict[str, str]:
        return self.place.facts | {"disks": " ".join(sorted(disk.key for disk in self.disks))}

    def change(self, survey: Survey) -> Change:
        vm = survey.vm(self.vm)
        positions = [n for n, disk in enumerate(vm.links if vm else ()) if disk in self.disks]
        return replace(super().change(survey), settings={"positions": positions})

    def progress(self, survey: Survey) -> Progress:
        vm = survey.vm(self.vm)
        return done_if(vm and vm.links.keys().isdisjoint(self.disks), self.due_when_idle(survey))

    def describe(self, survey: Survey) -> str:
        names = listing(disk.name for disk in self.disks)
        return f"Drop the deleted {names} from {self.name}'s model, in one update."


@dataclass(frozen=True)
class ClearFailure(VmStep):
    action = "clear-vm-failure"
    verb = Verb.CLEAR_FAILURE

    def progress(self, survey: Survey) -> Progress:
        vm = survey.vm(self.vm)
        return done_if(vm and not (vm.failure or vm.updating), self.due_when_idle(survey))

    def describe(self, survey: Survey) -> str:
        return f"If {self.name} is still failed, send it an update that changes nothing."
