"""The cluster's client and the clouds' providers, each made when first needed."""

import threading
from functools import cached_property

from cloud.connect import connect
from cloud.protocol import Access, Provider
from k8s import kubeconfig
from k8s.client import Client
from k8s.errors import KubeError
from runbooks.calls import Calls
from runbooks.cli.options import Connect


class Connections:
    def __init__(self, options: Connect, calls: Calls) -> None:
        self.options = options
        self.calls = calls
        self.providers: dict[str, Provider] = {}
        self._turn = threading.Lock()

    @cached_property
    def client(self) -> Client:
        return Client(kubeconfig.load(self.options.kubeconfig, self.options.context), self.calls)

    @cached_property
    def cluster_uid(self) -> str | None:
        """kube-system's uid outlasts every context name and server address."""
        try:
            namespace = self.client.get("namespaces", "kube-system")
        except KubeError:
            return None
        return str(namespace.uid) if namespace else None

    def provider(self, cloud: str, zones: tuple[str, ...] = ()) -> Provider:
        with self._turn:
            if cloud not in self.providers:
                access = Access(self.calls, self.options.profile, self.options.region, zones)
                self.providers[cloud] = connect(cloud, access)
            return self.providers[cloud]
