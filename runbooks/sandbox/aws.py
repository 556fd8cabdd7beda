"""moto's EC2 backend, with the time and the stubbornness that real EBS has."""

import os
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from runbooks.sandbox.api import Json
from runbooks.sandbox.clouds import DAY, StandInCloud
from runbooks.sandbox.ec2_api import ACCOUNT, REGION, Ec2Api
from runbooks.sandbox.wire import Reply, Request, Wire

CLUSTER_TAG = {"kubernetes.io/cluster/sandbox": "owned"}


class Aws(StandInCloud):
    driver = "ebs.csi.aws.com"
    in_tree_plugin = "kubernetes.io/aws-ebs"
    driver_image = "public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1.38.1"
    driver_apps = ("ebs-csi-controller", "ebs-csi-node")
    zones = (f"{REGION}a", f"{REGION}b")
    lock_error = 'An operation with the given volume="{}" is already in progress'
    denied_error = "UnauthorizedOperation: You are not authorized to perform this operation."
    throttled_error = "RequestLimitExceeded: Request limit exceeded."

    def __init__(self, wire: Wire, is_named: Callable[[str], bool]) -> None:
        super().__init__(wire, is_named)
        os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
        from moto.ec2.models import ec2_backends

        self.backend: Any = ec2_backends[ACCOUNT][REGION]
        for store in ("volumes", "snapshots", "reservations", "tags"):
            getattr(self.backend, store).clear()
        self._api = Ec2Api(self)

    def answer(self, request: Request) -> Reply | None:
        return self._api.answer(request)

    def add_vm(self, hostname: str, zone: str | None = None) -> str:
        with self.lock:
            reservation = self.backend.run_instances(
                "ami-12345678",
                1,
                None,
                [],
                placement=zone or self.zones[0],
                region_name=REGION,
                instance_type="m5.large",
                is_instance_type_default=False,
                tags={"instance": {**CLUSTER_TAG, "Name": hostname}},
            )
            return str(reservation.instances[0].id)

    def add_disk(
        self, tags: dict[str, str] | None = None, age: float = DAY, source: str | None = None
    ) -> str:
        with self.lock:
            volume = self.backend.create_volume(
                100,
                self.zones[0],
                volume_type="gp3",
                iops=4000,
                throughput=250,
                encrypted=True,
                kms_key_id=f"arn:aws:kms:{REGION}:{ACCOUNT}:key/sandbox",
            )
            volume.create_time -= timedelta(seconds=age)
            volume.snapshot_id = source
            volume.add_tags(tags or {})
            return str(volume.id)

    def tags_for(self, pv: str, claim: str, in_tree: bool = False) -> dict[str, str]:
        namespace, name = claim.split("/")
        tags = {
            **CLUSTER_TAG,
            "kubernetes.io/created-for/pv/name": pv,
            "kubernetes.io/created-for/pvc/name": name,
            "kubernetes.io/created-for/pvc/namespace": namespace,
        }
        return tags if in_tree else {**tags, "CSIVolumeName": pv, "ebs.csi.aws.com/cluster": "true"}

    def provider_id(self, vm: str) -> str:
        return f"aws:///{self.backend.get_instance(vm).availability_zone}/{vm}"

    def node_labels(self) -> dict[str, str]:
        return {"node.kubernetes.io/instance-type": "m5.large"}

    def csi_node_id(self, hostname: str, vm: str) -> str:
        return vm

    def in_tree_source(self, disk: str) -> Json:
        return {"awsElasticBlockStore": {"volumeID": f"aws://{self.zones[0]}/{disk}"}}

    def disks(self) -> list[str]:
        return list(self.backend.volumes)

    def describe(self, disk: str) -> Json:
        volume = self.backend.volumes[disk]
        names = ("availability_zone", "volume_type", "size", "iops", "throughput", "kms_key_id")
        tags = {tag["key"]: tag["value"] for tag in volume.get_tags()}
        return {"tags": tags, **{name: getattr(volume, name) for name in names}}

    def snapshots_of(self, disk: str) -> dict[str, str]:
        snapshots = list(self.backend.snapshots.values())
        return {each.id: each.status for each in snapshots if each.volume.id == disk}

    def holders(self, disk: str) -> dict[str, str]:
        volume = self.backend.volumes.get(disk)
        return {each.instance.id: each.status for each in (volume.attachments if volume else ())}

    def plug(self, disk: str, vm: str) -> None:
        with self.lock:
            taken = self.backend.get_instance(vm).block_device_mapping
            names = (f"/dev/xvd{a}{b}" for a in "abcd" for b in "abcdefghijklmnopqrstuvwxyz")
            self.backend.attach_volume(disk, vm, next(n for n in names if n not in taken))

    def unplug(self, disk: str, vm: str) -> None:
        with self.lock:
            if vm in self.holders(disk):
                self.backend.detach_volume(disk, vm, None)
            self.mounted.discard((disk, vm))

    def remove_disk(self, disk: str) -> None:
        with self.lock:
            for vm in self.holders(disk):
                self.unplug(disk, vm)
            self.backend.delete_volume(disk)

    def set_state(self, disk: str, state: str) -> None:
        attachment = self.backend.volumes[disk].attachment
        attachment.status = state
        attachment.instance.block_device_mapping[attachment.device].status = state

    def begin_detach(self, disk: str, vm: str, force: bool) -> None:
        self.watch_detach(disk, vm)
        habits = self.habits[disk]
        attachment = self.backend.volumes[disk].attachment

        def finish() -> None:
            if disk in self.backend.volumes and self.backend.volumes[disk].attachment is attachment:
                self.unplug(disk, vm)

        if not force and (disk, vm) in self.mounted:
            self.set_state(disk, "busy")
        elif force or attachment.status != "busy":
            self.set_state(disk, "detaching")
            if force or not habits.needs_force:
                self.later(habits.detach_takes, finish)

    def driver_attach(self, disk: str, vm: str) -> str | None:
        if disk not in self.backend.volumes:
            return f"InvalidVolume.NotFound: The volume '{disk}' does not exist."
        if not self.holders(disk):
            if self.backend.get_instance(vm).availability_zone != self.zones[0]:
                return f"InvalidVolume.ZoneMismatch: {disk} is not in the zone of {vm}"
            self.plug(disk, vm)
            if self.habits[disk].attach_hangs:
                self.habits[disk].attach_hangs = False
                self.set_state(disk, "attaching")
        match self.holders(disk).get(vm):
            case "attached":
                return None
            case None:
                return f"VolumeInUse: {disk} is already attached to an instance"
            case state:
                return f"expected device to be attached but was {state}"

    def driver_detach(self, disk: str, vm: str) -> str | None:
        if self.holders(disk).get(vm) in ("attached", "attaching"):
            self.begin_detach(disk, vm, force=False)
        if vm in self.holders(disk):
            return f'Could not detach volume "{disk}" from node "{vm}": context deadline exceeded'
        return None

    def is_running(self, vm: str) -> bool:
        found = self.backend.get_multi_instances_by_id([vm])
        return bool(found) and found[0].state in ("running", "stopping")

    def set_running(self, vm: str, running: bool) -> None:
        with self.lock:
            instance = self.backend.get_instance(vm)
            if running:
                instance.start()
            else:
                instance.stop()
                self.forget_mounts(vm)

    def destroy(self, vm: str) -> None:
        """Gone for good, as a terminated instance is after an hour."""
        with self.lock:
            for disk in self.disks():
                self.unplug(disk, vm)
            for name, reservation in list(self.backend.reservations.items()):
                if reservation.instances[0].id == vm:
                    del self.backend.reservations[name]
