"""Reads the cluster: whole, or just what one claim, PV or pod needs."""

from collections.abc import Callable
from functools import partial
from typing import Any

from cloud.dialects import DIALECTS
from k8s.client import Client
from k8s.errors import KubeError
from k8s.model import CONTROLLER_MANAGER, Claim, Cluster, Node, PersistentVolume
from k8s.tables import attachments_of
from playbooks.survey import Gap
from playbooks.target import Kind, Target
from runbooks.calls import Calls

_SMALL_LISTS = ("csinodes", "leases", "storageclasses")
_LONG_LISTS = ("pods", "persistentvolumes", "persistentvolumeclaims", "volumeattachments")
_Read = Callable[[], list[Any]]


class ClusterReader:
    def __init__(self, client: Client, calls: Calls, on_nodes: Callable[[list[Node]], None]):
        self._client = client
        self._calls = calls
        self._on_nodes = on_nodes
        self.errors: list[KubeError] = []

    def whole(self) -> tuple[Cluster, list[Gap]]:
        reads: dict[str, _Read] = {name: partial(self._client.list, name) for name in _LONG_LISTS}
        cluster, gaps = self._read(reads, "")
        cluster.whole = True
        return cluster, gaps

    def around(self, target: Target) -> tuple[Cluster, list[Gap]] | None:
        """None where only the whole cluster can answer."""
        claims, pvs = self._resolve(target)
        if not claims:
            return None
        namespace = claims[0].namespace
        reads: dict[str, _Read] = {
            "pods": partial(self._pods, namespace, any(pv.spec.csi is None for pv in pvs)),
            "volumeattachments": partial(self._attachments, {pv.name for pv in pvs}),
            "persistentvolumeclaims": lambda: claims,
            "persistentvolumes": lambda: pvs,
        }
        return self._read(reads, namespace)

    def _read(self, reads: dict[str, _Read], namespace: str) -> tuple[Cluster, list[Gap]]:
        client = self._client
        reads |= {
            "nodes": self._nodes,
            "events": partial(client.list, "events", namespace, fieldSelector="type=Warning"),
            **{name: partial(client.list, name) for name in _SMALL_LISTS},
        }
        found: dict[str, Any] = {}
        gaps: list[Gap] = []
        self.errors = []

        def attempt(name: str) -> None:
            try:
                found[name] = reads[name]()
            except KubeError as error:
                self.errors.append(error)
                reason = f"{name} could not be listed: {error.message}. {error.hint}".strip()
                gaps.append(Gap("kubernetes", reason, error.retryable))

        # As of the start, so that a slow read cannot make a fresh Lease look stale.
        began = client.stopwatch()
        self._calls.each([partial(attempt, name) for name in reads])
        cluster = Cluster(time=began(), context=client.context, covered=set(found), **found)
        return cluster, sorted(gaps, key=lambda gap: gap.reason)

    def _nodes(self) -> list[Node]:
        nodes = self._client.list("nodes")
        self._on_nodes(nodes)
        return nodes

    def _resolve(self, target: Target) -> tuple[list[Claim], list[PersistentVolume]]:
        get, keys = self._client.get, [target.key]
        if target.kind is Kind.POD:
            pod = get("pods", target.key)
            inline = pod and any(volume.plugin_and_handle[1] for volume in pod.spec.volumes)
            keys = pod.claims if pod and not inline else []
        elif target.kind is Kind.PV:
            pv = get("persistentvolumes", target.name)
            keys = [pv.spec.claim_ref.key] if pv and pv.spec.claim_ref else []
        claims = [claim for key in keys if (claim := get("persistentvolumeclaims", key))]
        names = [claim.spec.volume_name for claim in claims if claim.spec.volume_name]
        if target.kind is Kind.PV and target.name not in names:
            return [], []
        return claims, [pv for name in names if (pv := get("persistentvolumes", name))]

    def _pods(self, namespace: str, with_managers: bool) -> list[Any]:
        controllers = ",".join(each.driver_apps[0] for each in DIALECTS.values())
        selectors = [f"app in ({controllers})"]
        if with_managers:
            selectors += [f"{label}={CONTROLLER_MANAGER}" for label in ("component", "k8s-app")]
        reads: list[_Read] = [partial(self._client.list, "pods", namespace)]
        if namespace != "kube-system":
            reads += [partial(self._system_pods, selector) for selector in selectors]
        return list({pod.key: pod for pods in self._calls.each(reads) for pod in pods}.values())

    def _system_pods(self, selector: str) -> list[Any]:
        try:
            return self._client.list("pods", "kube-system", labelSelector=selector)
        except KubeError as error:
            if error.status == 403:
                return []  # They only sharpen a diagnosis; none rests on their absence.
            raise

    def _attachments(self, pvs: set[str]) -> list[Any]:
        names = attachments_of(self._client, pvs)
        if names is None:
            return [each for each in self._client.list("volumeattachments") if each.pv in pvs]
        return [each for name in names if (each := self._client.get("volumeattachments", name))]
