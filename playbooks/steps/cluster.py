"""Steps that change the cluster."""

import json
from dataclasses import dataclass

from cloud.model import Ref
from k8s.model import Attachment, Node, Pod
from playbooks.inventory import disk_in_status
from playbooks.policy import Permission
from playbooks.steps.base import Place, Progress, Step, done_if
from playbooks.survey import Survey
from playbooks.text import listing

_ATTACHER_FINALIZER = "external-attacher/"


@dataclass(frozen=True)
class NodeStep(Step):
    """It counts as a detach of `disk` from its place."""

    place: Place
    disk: Ref | None  # None where the PV is gone

    @property
    def where(self) -> str:
        return self.place.label

    @property
    def locks(self) -> tuple[str, ...]:
        return (self.disk.key if self.disk else self.target,)

    @property
    def facts(self) -> dict[str, str]:
        return self.place.facts

    @property
    def reads(self) -> tuple[Ref, ...]:
        return (self.disk,) if self.disk else ()

    @property
    def reads_vms(self) -> tuple[Ref, ...]:
        return (self.place.vm,) if self.place.vm else ()


@dataclass(frozen=True)
class PodDeletion(Step):
    pod: Pod

    @property
    def target(self) -> str:
        return self.pod.key

    @property
    def name(self) -> str:
        return self.pod.name

    @property
    def batch(self) -> str | None:
        return self.pod.uid

    def current(self, survey: Survey) -> Pod | None:
        found = survey.inventory.pods.get(self.pod.key)
        return found if found and found.uid == self.pod.uid else None

    def progress(self, survey: Survey) -> Progress:
        if pod := self.current(survey):
            return Progress.PENDING if pod.deleting else Progress.DUE
        return done_if("pods" in survey.cluster.covered)

    def command(self, survey: Survey) -> str:
        return survey.kubectl("-n", self.pod.namespace, "delete", "pod", self.pod.name)


@dataclass(frozen=True)
class DeletePod(PodDeletion, NodeStep):
    action = "delete-pod"

    @property
    def needs(self) -> tuple[Permission, ...]:
        return (Permission.EVICT,)

    @property
    def facts(self) -> dict[str, str]:
        return self.place.facts | {"pod uid": self.pod.uid}

    def describe(self, survey: Survey) -> str:
        return f"Delete {self.target} gracefully, so that its controller makes it afresh."

    def risk(self, survey: Survey) -> str | None:
        ephemeral = any(volume.ephemeral for volume in self.pod.spec.volumes)
        lost = " Its ephemeral volumes are deleted with it." if ephemeral else ""
        return f"The pod stops, whatever its disruption budget says.{lost}"


@dataclass(frozen=True)
class ForceDeletePod(DeletePod):
    action = "force-delete-pod"

    def progress(self, survey: Survey) -> Progress:
        return done_if(super().progress(survey) is Progress.DONE)

    def describe(self, survey: Survey) -> str:
        return f"Force-delete {self.target}, which {self.where} will never confirm as stopped."

    def command(self, survey: Survey) -> str:
        return f"{super().command(survey)} --force --grace-period=0"


@dataclass(frozen=True)
class ReleaseDisks(NodeStep):
    """Unlike the out-of-service taint, it touches only these disks and leaves nothing behind."""

    action = "release-disks"
    disks: tuple[Ref, ...]

    @property
    def target(self) -> str:
        return self.where

    @property
    def needs(self) -> tuple[Permission, ...]:
        return (Permission.EVICT,)

    @property
    def batch(self) -> str | None:
        return self.where

    def node(self, survey: Survey) -> Node | None:
        found = survey.inventory.nodes.get(self.where)
        return found if found and found.uid == self.place.node_uid else None

    def entries(self, survey: Survey) -> list[str]:
        node = self.node(survey)
        listed = node.status.volumes_in_use if node else ()
        return [entry for entry in listed if disk_in_status(entry) in self.disks]

    def progress(self, survey: Survey) -> Progress:
        return done_if("nodes" in survey.cluster.covered and not self.entries(survey))

    def describe(self, survey: Survey) -> str:
        return (
            f"Take {listing(disk.name for disk in self.disks)} out of {self.where}'s volumesInUse, "
            "so that Kubernetes skips its six-minute wait."
        )

    def command(self, survey: Survey) -> str:
        node, going = self.node(survey), self.entries(survey)
        patch = []
        for index, entry in reversed(list(enumerate(node.status.volumes_in_use if node else ()))):
            if entry in going:
                path = f"/status/volumesInUse/{index}"
                patch += [
                    {"op": "test", "path": path, "value": entry},
                    {"op": "remove", "path": path},
                ]
        words = ("--subresource=status", "--type=json", "-p", _compact(patch))
        return survey.kubectl("patch", "node", self.where, *words)


@dataclass(frozen=True)
class RemoveAttachment(NodeStep):
    action = "remove-attachment"
    attachment: Attachment

    @property
    def target(self) -> str:
        return self.attachment.name

    @property
    def facts(self) -> dict[str, str]:
        return self.place.facts | {"attachment uid": self.attachment.uid}

    def current(self, survey: Survey) -> Attachment | None:
        found = survey.inventory.attachments.get(self.target)
        return found if found and found.uid == self.attachment.uid else None

    def progress(self, survey: Survey) -> Progress:
        if attachment := self.current(survey):
            return Progress.PENDING if attachment.deleting else Progress.DUE
        return done_if("volumeattachments" in survey.cluster.covered)

    def describe(self, survey: Survey) -> str:
        return f"Remove the VolumeAttachment for {self.where}, if it lingers."

    def command(self, survey: Survey) -> str:
        return survey.kubectl("delete", "volumeattachment", self.target, "--wait=false")


@dataclass(frozen=True)
class RemoveFinalizer(RemoveAttachment):
    action = "remove-finalizer"
    fallback = True

    def kept(self, survey: Survey) -> list[str]:
        """Other controllers' finalizers are not ours to judge."""
        finalizers = (self.current(survey) or self.attachment).metadata.finalizers
        return [each for each in finalizers if not each.startswith(_ATTACHER_FINALIZER)]

    def progress(self, survey: Survey) -> Progress:
        return done_if(super().progress(survey) is Progress.DONE)

    def describe(self, survey: Survey) -> str:
        return "Only if the driver does not let go of it: remove its finalizer."

    def command(self, survey: Survey) -> str:
        patch = _compact({"metadata": {"finalizers": self.kept(survey)}})
        return survey.kubectl("patch", "volumeattachment", self.target, "--type=merge", "-p", patch)


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
