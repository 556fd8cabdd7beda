"""EC2's API objects, and what they mean."""

from datetime import datetime
from functools import cache

import msgspec

from cloud.aws.ids import ref
from cloud.model import CloudView, Disk, Hold, Link, Power, Snapshot, SnapshotState, Vm
from cloud.protocol import Reading

PV_TAGS = ("CSIVolumeName", "kubernetes.io/created-for/pv/name")
_CLUSTER_PREFIX = "kubernetes.io/cluster/"
_CLUSTER_TAGS = ("KubernetesCluster", "ebs.csi.aws.com/cluster-name")
_HOLDS = {hold.value: hold for hold in Hold}
_POWER = {
    "pending": Power.RUNNING,
    "running": Power.RUNNING,
    "stopping": Power.STOPPING,
    "shutting-down": Power.STOPPING,
    "stopped": Power.STOPPED,
    "terminated": Power.GONE,
}
_SNAPSHOT_STATES = {"completed": SnapshotState.COMPLETE, "pending": SnapshotState.PENDING}


class _Api(msgspec.Struct, rename="pascal", omit_defaults=True, frozen=True, gc=False):
    pass


class _Tag(_Api, frozen=True):
    key: str
    value: str = ""


class _Attachment(_Api, frozen=True):
    instance_id: str = ""
    state: str = ""
    attach_time: datetime | None = None


class Volume(_Api, frozen=True):
    volume_id: str
    state: str = ""
    availability_zone: str = ""
    size: int = 0
    create_time: datetime | None = None
    snapshot_id: str = ""
    source_volume_id: str = ""
    volume_type: str = ""
    iops: int = 0
    throughput: int = 0
    encrypted: bool = False
    kms_key_id: str = ""
    outpost_arn: str = ""
    multi_attach_enabled: bool = False
    attachments: tuple[_Attachment, ...] = ()
    tags: tuple[_Tag, ...] = ()


class _Ebs(_Api, frozen=True):
    volume_id: str = ""
    status: str = ""


class _Mapping(_Api, frozen=True):
    device_name: str = ""
    ebs: _Ebs = _Ebs()


class _State(_Api, frozen=True):
    name: str = ""


class _Placement(_Api, frozen=True):
    availability_zone: str = ""


class _Interface(_Api, frozen=True):
    network_interface_id: str = ""


class Instance(_Api, frozen=True):
    instance_id: str
    state: _State = _State()
    placement: _Placement = _Placement()
    private_dns_name: str = ""
    root_device_name: str = ""
    block_device_mappings: tuple[_Mapping, ...] = ()
    network_interfaces: tuple[_Interface, ...] = ()
    tags: tuple[_Tag, ...] = ()


class EbsSnapshot(_Api, frozen=True):
    snapshot_id: str
    volume_id: str = ""
    state: str = ""
    start_time: datetime | None = None
    tags: tuple[_Tag, ...] = ()


def decode(reading: Reading) -> CloudView:
    disks = map(_disk, msgspec.convert(reading.disks, list[Volume]))
    vms = map(_vm, msgspec.convert(reading.vms, list[Instance]))
    snapshots = msgspec.convert(reading.snapshots, list[EbsSnapshot] | None)
    return CloudView(
        account=reading.account,
        region=reading.region,
        now=reading.time,
        proven=reading.proven,
        disks={disk.ref: disk for disk in disks},
        vms={vm.ref: vm for vm in vms},
        snapshots=None if snapshots is None else tuple(map(_snapshot, snapshots)),
        gone=frozenset(map(ref, reading.absent)),
    )


def _link(state: str, attached_at: datetime | None = None, root: bool = False) -> Link:
    # A state that EC2 adds later is taken for the most dangerous one.
    return Link(_HOLDS.get(state, Hold.BUSY), attached_at, root=root)


def _clusters(tags: dict[str, str], owned: bool) -> frozenset[str]:
    names = [
        key.removeprefix(_CLUSTER_PREFIX)
        for key, value in tags.items()
        if key.startswith(_CLUSTER_PREFIX) and (value == "owned") == owned
    ]
    if owned:
        names += [tags[key] for key in _CLUSTER_TAGS if key in tags]
    return _shared(frozenset(names))


@cache
def _shared(names: frozenset[str]) -> frozenset[str]:
    """One copy for the thousands of disks that have the same."""
    return names


def _disk(volume: Volume) -> Disk:
    tags = {tag.key: tag.value for tag in volume.tags}
    settings = {
        "AvailabilityZone": volume.availability_zone,
        "VolumeType": volume.volume_type,
        "Size": volume.size,
        # gp2 reports IOPS too, but refuses to be created with them.
        "Iops": volume.iops if volume.volume_type in ("gp3", "io1", "io2") else 0,
        "Throughput": volume.throughput if volume.volume_type == "gp3" else 0,
        "Encrypted": volume.encrypted,
        "KmsKeyId": volume.kms_key_id,
        "OutpostArn": volume.outpost_arn,
        "MultiAttachEnabled": volume.multi_attach_enabled,
    }
    return Disk(
        ref=ref(volume.volume_id),
        state=volume.state,
        free=volume.state == "available",
        leaving=volume.state in ("deleting", "deleted"),
        links={
            # A volume on an AWS-managed resource names no instance.
            ref(each.instance_id or "an AWS-managed resource"): _link(each.state, each.attach_time)
            for each in volume.attachments
            if each.state != "detached"
        },
        zone=volume.availability_zone,
        size_gib=volume.size,
        created=volume.create_time,
        source=volume.snapshot_id or volume.source_volume_id,
        shared=volume.multi_attach_enabled,
        tags=tags,
        made_for=frozenset(tags[key] for key in PV_TAGS if key in tags),
        maker="CSI" if "CSIVolumeName" in tags else "in-tree",
        owners=_clusters(tags, owned=True),
        sharers=_clusters(tags, owned=False),
        settings={name: value for name, value in settings.items() if value},
    )


def _vm(instance: Instance) -> Vm:
    tags = {tag.key: tag.value for tag in instance.tags}
    return Vm(
        ref=ref(instance.instance_id),
        power=_POWER.get(instance.state.name, Power.UNKNOWN),
        links={
            ref(each.ebs.volume_id): _link(
                each.ebs.status or "attached", root=each.device_name == instance.root_device_name
            )
            for each in instance.block_device_mappings
            if each.ebs.volume_id and each.ebs.status != "detached"
        },
        hostname=instance.private_dns_name,
        zone=instance.placement.availability_zone,
        clusters=_clusters(tags, owned=True),
        scaling_group=tags.get("aws:autoscaling:groupName", ""),
        other_slots=len(instance.network_interfaces),
    )


def _snapshot(snapshot: EbsSnapshot) -> Snapshot:
    return Snapshot(
        id=snapshot.snapshot_id,
        disk=ref(snapshot.volume_id),
        state=_SNAPSHOT_STATES.get(snapshot.state, SnapshotState.FAILED),
        created=snapshot.start_time,
        tags={tag.key: tag.value for tag in snapshot.tags},
    )
