"""Resource Manager's API objects, and what they mean."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
from msgspec import field

from cloud.azure import ids
from cloud.model import CloudView, Disk, Hold, Link, Power, Ref, Snapshot, SnapshotState, Vm
from cloud.protocol import Reading

_PV_TAG = "kubernetes.io-created-for-pv-name"
_POWER = {
    "starting": Power.RUNNING,
    "running": Power.RUNNING,
    "stopping": Power.STOPPING,
    "deallocating": Power.STOPPING,
    "stopped": Power.STOPPED,
    "deallocated": Power.STOPPED,
}
_TUNABLE_SKUS = ("UltraSSD_LRS", "PremiumV2_LRS")


class _Api(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, kw_only=True):
    pass


class _Resource(_Api, frozen=True):
    id: str
    location: str = ""
    zones: tuple[str, ...] = ()


class _Named(_Api, frozen=True):
    name: str = ""


class _Origin(_Api, frozen=True):
    source_resource_id: str = ""
    source_unique_id: str = ""
    source_uri: str = ""
    logical_sector_size: int = 0


class _DiskSettings(_Api, frozen=True):
    disk_size_gb: int = field(name="diskSizeGB", default=0)
    iops: int = field(name="diskIOPSReadWrite", default=0)
    throughput: int = field(name="diskMBpsReadWrite", default=0)
    tier: str = ""
    max_shares: int = 0
    bursting_enabled: bool = False
    encryption: dict[str, str] = {}
    network_access_policy: str = ""
    public_network_access: str = ""
    disk_access_id: str = ""


class _DiskProperties(_DiskSettings, frozen=True):
    disk_state: str = ""
    provisioning_state: str = ""
    time_created: datetime | None = None
    last_owned: datetime | None = field(name="LastOwnershipUpdateTime", default=None)
    creation_data: _Origin = _Origin()
    unique_id: str = ""
    os_type: str = ""
    completion_percent: float = 100  # of a snapshot


class ManagedDisk(_Resource, frozen=True):
    """A snapshot has the same shape."""

    sku: _Named = _Named()
    tags: dict[str, str] = {}
    managed_by: str = ""
    managed_by_extended: tuple[str, ...] = ()
    properties: _DiskProperties = _DiskProperties()


class _Id(_Api, frozen=True):
    id: str = ""


class _VmDisk(_Api, frozen=True):
    name: str = ""
    managed_disk: _Id = _Id()
    to_be_detached: bool = False


class _Storage(_Api, frozen=True):
    os_disk: _VmDisk = _VmDisk()
    data_disks: tuple[_VmDisk, ...] = ()


class _Status(_Api, frozen=True):
    code: str = ""
    message: str = ""
    time: datetime | None = None


class _InstanceView(_Api, frozen=True):
    statuses: tuple[_Status, ...] = ()


class _OsProfile(_Api, frozen=True):
    computer_name: str = ""


class _VmProperties(_Api, frozen=True):
    vm_id: str = ""
    provisioning_state: str = ""
    os_profile: _OsProfile = _OsProfile()
    storage_profile: _Storage = _Storage()
    instance_view: _InstanceView = _InstanceView()


class VirtualMachine(_Resource, frozen=True):
    properties: _VmProperties = _VmProperties()


def decode(reading: Reading) -> CloudView:
    disks = {
        each.ref: each for each in map(_disk, msgspec.convert(reading.disks, list[ManagedDisk]))
    }
    vms = (_vm(each, disks) for each in msgspec.convert(reading.vms, list[VirtualMachine]))
    snapshots = msgspec.convert(reading.snapshots, list[ManagedDisk] | None)
    return CloudView(
        account=reading.account,
        region=reading.region,
        now=reading.time,
        proven=reading.proven,
        disks=disks,
        vms={vm.ref: vm for vm in vms},
        snapshots=None if snapshots is None else tuple(map(_snapshot, snapshots)),
        gone=frozenset(map(_ref, reading.absent)),
    )


def _ref(text: str) -> Ref:
    return ids.disk(text) or ids.vm(text) or ids.foreign(text)


def _zone(resource: _Resource) -> str:
    """As a node's label spells it."""
    return f"{resource.location.lower()}-{resource.zones[0]}" if resource.zones else ""


def _settings(disk: ManagedDisk) -> dict[str, Any]:
    kept = {name: getattr(disk.properties, name) for name in _DiskSettings.__struct_fields__}
    if disk.sku.name not in _TUNABLE_SKUS:  # The others report these, and refuse to be given them.
        kept |= {"iops": 0, "throughput": 0}
    properties = msgspec.to_builtins(_DiskSettings(**{k: v for k, v in kept.items() if v}))
    if sector := disk.properties.creation_data.logical_sector_size:
        properties["creationData"] = {"logicalSectorSize": sector}
    zones = {"zones": list(disk.zones)} if disk.zones else {}
    return {
        "location": disk.location,
        **zones,
        "sku": {"name": disk.sku.name},
        "properties": properties,
    }


def _disk(disk: ManagedDisk) -> Disk:
    properties, ref = disk.properties, _ref(disk.id)
    tags = {name.lower(): value for name, value in disk.tags.items()}
    holders = filter(None, (disk.managed_by, *disk.managed_by_extended))
    links = {_ref(vm): Link(Hold.ATTACHED, properties.last_owned) for vm in holders}
    group = ids.address(ref.id).group.lower() if ids.disk(ref.id) else ""
    making = properties.provisioning_state == "Creating" or properties.completion_percent < 100
    return Disk(
        ref=ref,
        state="creating" if making else properties.disk_state,
        free=properties.disk_state == "Unattached" and not links and not making,
        leaving=properties.provisioning_state == "Deleting",
        links=links,
        zone=_zone(disk),
        size_gib=properties.disk_size_gb,
        created=properties.time_created,
        last_used=properties.last_owned,
        source=(
            properties.creation_data.source_resource_id or properties.creation_data.source_uri
        ).lower(),
        unique_id=properties.unique_id,
        shared=properties.max_shares > 1,
        os_disk=bool(properties.os_type),
        tags=disk.tags,
        made_for=frozenset([tags[_PV_TAG]] if _PV_TAG in tags else ()),
        maker="in-tree" if "-dynamic-" in ref.name else "CSI",
        # No tag names a cluster, but AKS gives each one a resource group of its own.
        owners=frozenset([group] if group.startswith("mc_") else ()),
        group=group,
        settings=_settings(disk),
    )


def _vm(vm: VirtualMachine, disks: Mapping[Ref, Disk]) -> Vm:
    properties, ref = vm.properties, _ref(vm.id)
    statuses = {each.code.split("/")[0]: each for each in properties.instance_view.statuses}
    provisioning = statuses.get("ProvisioningState", _Status())
    state = properties.provisioning_state.lower() or provisioning.code.lower()
    updating = "updating" in state
    since = provisioning.time if updating else None
    links = {}
    for entry in properties.storage_profile.data_disks:
        disk = _ref(entry.managed_disk.id or entry.name)
        if entry.to_be_detached:
            links[disk] = Link(Hold.DETACHING, detach_asked_at=since)
        else:
            arrived = disk not in disks or ref in disks[disk].links
            links[disk] = Link(Hold.ATTACHED if arrived else Hold.ATTACHING)
    if root := properties.storage_profile.os_disk.managed_disk.id:
        links[_ref(root)] = Link(Hold.ATTACHED, root=True)
    power = statuses.get("PowerState", _Status()).code.rpartition("/")[2].lower()
    failure = provisioning.message or provisioning.code or "no reason is given"
    return Vm(
        ref=ref,
        power=_POWER.get(power, Power.UNKNOWN),
        links=links,
        hostname=properties.os_profile.computer_name,
        zone=_zone(vm),
        unique_id=properties.vm_id,
        failure=failure if "failed" in state else "",
        updating=updating,
        updating_since=since,
    )


def _snapshot(snapshot: ManagedDisk) -> Snapshot:
    properties, state = snapshot.properties, SnapshotState.PENDING
    if properties.provisioning_state in ("Failed", "Deleting"):
        state = SnapshotState.FAILED
    elif properties.provisioning_state == "Succeeded" and properties.completion_percent >= 100:
        state = SnapshotState.COMPLETE
    return Snapshot(
        id=snapshot.id,
        disk=_ref(properties.creation_data.source_resource_id),
        state=state,
        created=properties.time_created,
        tags=snapshot.tags,
        disk_unique_id=properties.creation_data.source_unique_id,
    )
