"""Turns a target into a survey."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace

from cloud.dialects import DIALECTS, parse_vm
from cloud.protocol import CloudError, Reading
from k8s.errors import KubeError
from k8s.model import Cluster, Node
from playbooks.inventory import Inventory
from playbooks.policy import Policy
from playbooks.steps.base import Step
from playbooks.survey import Gap, Survey
from playbooks.target import Kind, Target
from runbooks.connections import Connections
from runbooks.gather.clouds import Extras, read_clouds
from runbooks.gather.cluster import ClusterReader
from runbooks.gather.gates import FileReader, GateSources
from runbooks.gather.targets import check_target, scope_notes


def with_readings(outline: Survey, readings: Iterable[Reading], gaps: Iterable[Gap]) -> Survey:
    """Live replies, captures and dumps all become a survey here."""
    views = {each.cloud: DIALECTS[each.cloud].decode(each) for each in readings}
    unread = [Gap(each.cloud, reason) for each in readings for reason in each.unread]
    return replace(outline, views=views, gaps=(*gaps, *unread))


def checked(survey: Survey) -> Survey:
    check_target(survey)
    return replace(survey, notes=(*survey.notes, *scope_notes(survey)))


class Gatherer:
    def __init__(
        self, connections: Connections, target: Target, policy: Policy, files: FileReader
    ) -> None:
        self.connections = connections
        self.target = target
        self.policy = policy
        self.extras = Extras()
        self.reads_clouds = True
        self.gate_sources = GateSources(connections.client, connections.calls)
        self._files = files
        self.readings: list[Reading] = []  # of the last look
        self._reader = ClusterReader(connections.client, connections.calls, self._warm_up)

    def first(self) -> Survey:
        """Raises where there is nothing to report on."""
        cluster, gaps = self._reader.whole()
        if not cluster.covered:
            raise self._reader.errors[0]
        survey = self._join(cluster, gaps, ())
        survey = checked(survey) if self.reads_clouds else survey
        self.target = replace(self.target, pinned=frozenset(each.disk for each in survey.chains))
        return survey

    def again(self, steps: Sequence[Step]) -> Survey:
        """Always from complete lists: a write must know of every pod and PV."""
        return self._join(*self._reader.whole(), steps)

    def glance(self) -> Survey | None:
        """Far cheaper on a big cluster, and blind to other namespaces."""
        if self.target.kind not in (Kind.CLAIM, Kind.PV, Kind.POD):
            return None
        try:
            narrow = self._reader.around(self.target)
        except KubeError as error:
            if error.status != 403:
                raise
            return None
        return checked(self._join(*narrow, ())) if narrow else None

    def _join(self, cluster: Cluster, gaps: list[Gap], steps: Sequence[Step]) -> Survey:
        files, file_gaps = self._files.read()
        outline = Survey(Inventory(cluster), self.target, self.policy, files=files)
        self.gate_sources.add_to(outline)
        cloud_gaps: list[Gap] = []
        if self.reads_clouds:
            extras = self.extras.and_for(steps)
            self.readings, cloud_gaps = read_clouds(self.connections, outline, extras)
        outline = replace(outline, notes=tuple(self.gate_sources.notes))
        return with_readings(outline, self.readings, gaps + file_gaps + cloud_gaps)

    def _warm_up(self, nodes: list[Node]) -> None:
        """Loads the SDKs while the API server is still writing out the long lists."""
        vms = [
            (vm, node)
            for node in nodes
            if self.reads_clouds and (vm := parse_vm(node.spec.provider_id))
        ]
        zones = tuple(vm.zone or node.zone for vm, node in vms if vm.zone or node.zone)
        for cloud in {vm.cloud for vm, node in vms if vm.zone or node.zone}:
            with suppress(CloudError):  # The read itself reports it.
                self.connections.provider(cloud, zones)
