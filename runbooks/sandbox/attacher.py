"""Stands in for external-attacher and the CSI controller behind it."""

from runbooks.sandbox.api import Api, Json, stamp
from runbooks.sandbox.clouds import StandInCloud
from runbooks.sandbox.machines import Glimpse, Machine

_NODE_ID = "csi.alpha.kubernetes.io/node-id"


class Attacher:
    def __init__(self, api: Api, cloud: StandInCloud, machines: dict[str, Machine]) -> None:
        self.paused = False
        self._api = api
        self._cloud = cloud
        self._machines = machines

    def tick(self, cluster: Glimpse) -> None:
        for attachment in cluster.attachments:
            if self.paused or attachment["spec"]["attacher"] != self._cloud.driver:
                continue
            machine = self._machines[attachment["spec"]["nodeName"]]
            disk = cluster.disk_of(attachment)
            if "deletionTimestamp" in attachment["metadata"]:
                self._detach(attachment, disk, machine)
            elif disk and not attachment["status"]["attached"]:  # `true` is never rechecked
                self._attach(attachment, disk, machine)

    def _attach(self, attachment: Json, disk: str, machine: Machine) -> None:
        cloud, name = self._cloud, attachment["metadata"]["name"]
        if not attachment["metadata"].get("finalizers"):
            metadata = {
                "finalizers": [f"external-attacher/{cloud.driver.replace('.', '-')}"],
                "annotations": {_NODE_ID: cloud.csi_node_id(machine.name, machine.vm)},
            }
            self._api.patch("volumeattachments", name, metadata=metadata)
        with cloud.lock:
            error = cloud.habits[disk].driver_error or cloud.driver_attach(disk, machine.vm)
        if error:
            self._report(attachment, "attachError", error)
        else:
            self._api.set_status("volumeattachments", name, attached=True, attachError=None)

    def _detach(self, attachment: Json, disk: str | None, machine: Machine) -> None:
        cloud = self._cloud
        if disk is None:
            pv = attachment["spec"]["source"]["persistentVolumeName"]
            error: str | None = f'failed to detach: persistentvolume "{pv}" not found'
        else:
            with cloud.lock:
                error = cloud.habits[disk].driver_error or cloud.driver_detach(disk, machine.vm)
        if error:
            self._report(attachment, "detachError", error)
        else:
            name = attachment["metadata"]["name"]
            done = {"finalizers": None, "uid": attachment["metadata"]["uid"]}
            self._api.patch("volumeattachments", name, metadata=done)

    def _report(self, attachment: Json, field: str, error: str) -> None:
        if attachment["status"].get(field, {}).get("message") != error:
            failure = {field: {"time": stamp(), "message": error}}
            self._api.set_status("volumeattachments", attachment["metadata"]["name"], **failure)
