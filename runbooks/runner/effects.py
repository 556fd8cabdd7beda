"""From a step to its call."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cloud.protocol import Receipt
from k8s.client import Write
from k8s.errors import KubeError
from k8s.hosts import host_of
from k8s.model import Object
from playbooks.findings import Finding
from playbooks.steps.base import CloudStep, Step
from playbooks.steps.cluster import (
    ForceDeletePod,
    PodDeletion,
    ReleaseDisks,
    RemoveAttachment,
    RemoveFinalizer,
)
from playbooks.steps.gates import WriteGates
from playbooks.survey import Survey
from runbooks.backups import Backups
from runbooks.connections import Connections
from runbooks.rights import Right


class Effects:
    def __init__(self, connections: Connections, backups: Backups) -> None:
        self._backups = backups
        self._connections = connections

    def start(self, steps: Sequence[Step], survey: Survey) -> Receipt:
        """One call for a batch of like steps."""
        step = steps[0]
        if isinstance(step, CloudStep):
            changes = [each.change(survey) for each in steps if isinstance(each, CloudStep)]
            disks = tuple(dict.fromkeys(disk for change in changes for disk in change.disks))
            return self._connections.provider(step.cloud).start(replace(changes[0], disks=disks))
        if isinstance(step, WriteGates):
            for file in (step.file, step.after):
                self._backups.keep(file)
            calls, place = self._connections.calls, step.file.location
            rewrite = partial(
                host_of(place, calls.timeout).replace, place, step.file.content, step.new
            )
            calls.write("host", f"write {place}", rewrite)
            return Receipt()
        try:
            return Receipt(self._connections.client.write(_cluster_write(steps, survey))[1])
        except KubeError as error:
            error.retryable |= error.status in (404, 409)  # It moved: the next read decides.
            raise

    def missing_rights(self, step: Step, survey: Survey) -> list[str]:
        if isinstance(step, CloudStep):
            return self._connections.provider(step.cloud).missing_rights(step.change(survey))
        if isinstance(step, WriteGates):
            host = host_of(step.file.location, self._connections.calls.timeout)
            return [] if host.may_write(step.file.location) else [f"write access to {step.target}"]
        write = _cluster_write([step], survey)
        right = Right(write.verb, write.resource, write.key, write.subresource)
        return [] if self._connections.client.may(*right) else [str(right)]

    def leave_event(self, finding: Finding, step: Step, survey: Survey, message: str) -> None:
        """A CI runner's log dies with it; the cluster's Events last a while longer."""
        inventory, client = survey.inventory, self._connections.client
        about = {"kind": "Namespace", "name": "kube-system"}
        if claim := inventory.claims.get(finding.pvc or ""):
            about = {"kind": "PersistentVolumeClaim", "namespace": claim.namespace}
            about |= {"name": claim.name, "uid": claim.uid}
        elif name := step.where or finding.node:
            about = {"kind": "Node", "name": name, "uid": name}  # as kubelets write it
        now = f"{client.now():%Y-%m-%dT%H:%M:%SZ}"
        body = {
            "metadata": {"generateName": "volmedic-"},
            "involvedObject": {"apiVersion": "v1", **about},
            "type": "Normal",
            "reason": "Volmedic" + step.action.title().replace("-", ""),
            "message": message[:1000],
            "source": {"component": "volmedic"},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        client.write(Write("create", "events", f"{about.get('namespace', 'default')}/", body))


def _unchanged(item: Object) -> dict[str, Any]:
    return {"uid": item.uid, "resourceVersion": item.metadata.resource_version}


def _cluster_write(steps: Sequence[Step], survey: Survey) -> Write:
    step = steps[0]
    if isinstance(step, PodDeletion):
        pod = step.current(survey) or step.pod
        grace = {"gracePeriodSeconds": 0} if isinstance(step, ForceDeletePod) else {}
        return Write("delete", "pods", pod.key, {"preconditions": _unchanged(pod), **grace})
    if isinstance(step, RemoveAttachment):
        unchanged = _unchanged(step.current(survey) or step.attachment)
        if isinstance(step, RemoveFinalizer):
            metadata = {**unchanged, "finalizers": step.kept(survey)}
            return Write("patch", "volumeattachments", step.target, {"metadata": metadata})
        return Write("delete", "volumeattachments", step.target, {"preconditions": unchanged})
    assert isinstance(step, ReleaseDisks)
    node = survey.inventory.nodes[step.where]
    going = {e for each in steps if isinstance(each, ReleaseDisks) for e in each.entries(survey)}
    kept = [entry for entry in node.status.volumes_in_use if entry not in going]
    body = {"metadata": _unchanged(node), "status": {"volumesInUse": kept}}
    return Write("patch", "nodes", node.name, body, "status")
