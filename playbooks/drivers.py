"""Finds a CSI driver's pods."""

from cloud.protocol import Dialect
from k8s.model import Container, Pod
from playbooks.survey import Survey


def sidecar(pod: Pod, name: str) -> Container | None:
    return next(
        (each for each in pod.spec.containers if name in each.image or each.name == name), None
    )


def _driver_pods(survey: Survey, dialect: Dialect) -> list[Pod]:
    return [
        pod
        for pod in survey.inventory.driver_pods.get(dialect.name, ())
        if not pod.finished and not pod.deleting
    ]


def _is_controller(pod: Pod, dialect: Dialect) -> bool:
    sidecars = sidecar(pod, "csi-attacher") or sidecar(pod, "csi-provisioner")
    return bool(sidecars) or pod.metadata.labels.get("app") == dialect.driver_apps[0]


def controllers(survey: Survey, dialect: Dialect) -> list[Pod]:
    return [pod for pod in _driver_pods(survey, dialect) if _is_controller(pod, dialect)]


def node_plugin(survey: Survey, dialect: Dialect, node: str) -> Pod | None:
    there = (pod for pod in _driver_pods(survey, dialect) if pod.node == node)
    return next((pod for pod in there if not _is_controller(pod, dialect)), None)


def leading_controller(survey: Survey, dialect: Dialect, provisioning: bool) -> Pod | None:
    """Each sidecar elects its own leader, and calls the driver in its own pod."""
    pods = controllers(survey, dialect)
    name = dialect.drivers[0].replace(".", "-")
    name = name if provisioning else f"external-attacher-leader-{name}"
    for pod in pods:
        lease = survey.inventory.leases.get(f"{pod.namespace}/{name}")
        holder = lease.spec.holder_identity if lease else ""
        # On the host's network, a pod goes by its node's name.
        if holder and (holder.endswith(pod.name) or holder == pod.node):
            return pod
    return pods[0] if len(pods) == 1 else None


def workload_of(pod: Pod) -> str:
    """As kubectl names it."""
    owner = pod.controller
    if owner is None:
        return f"pod/{pod.name}"
    if owner.kind == "ReplicaSet":
        return f"deployment/{owner.name.rpartition('-')[0]}"
    return f"{owner.kind.lower()}/{owner.name}"
