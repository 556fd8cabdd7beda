"""Everything about AWS that needs no API call."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from cloud.aws import ids, prices
from cloud.aws.calls import call_for
from cloud.aws.decode import CLAIM_TAG, MULTI_ZONE_SETTING, PV_TAGS, SHAPES, decode, names_a_cluster
from cloud.model import Disk, Ref, Snapshot
from cloud.protocol import CloudChange, Json, Reading
from cloud.shapes import trim_reading
from cloud.symptom import Symptom
from cloud.symptom_files import load_symptoms

_LARGEST_GIB = {"gp3": 65536, "gp3a": 65536, "io2": 65536, "io2a": 65536, "standard": 1024}
_TYPES_THAT_NEED_IOPS = ("io1", "io2", "io2a")
_TYPES = ("gp2", "gp3", "gp3a", *_TYPES_THAT_NEED_IOPS, "st1", "sc1", "standard")
_DEFAULT_IOPS = 3000  # This is what a gp3 volume has.
_MAX_IOPS_PER_GIB = 50  # This is the limit of io1, which is the lowest.
_AUTO_MODE_DRIVER = "ebs.csi.eks.amazonaws.com"


def split_camel_case(name: str, separator: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", separator, name).lower()


def _ec2_command(operation: str, region: str, params: Json) -> list[str]:
    argv = [
        "aws",
        "ec2",
        split_camel_case(operation, "-"),
        *(["--region", region] if region else []),
    ]
    for name, value in params.items():
        argv.append(f"--{split_camel_case(name, '-')}")
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            argv += value
        elif isinstance(value, list | dict):
            argv.append(json.dumps(value, separators=(",", ":")))
        elif value is not True:
            argv.append(str(value))
    return argv


class AwsDialect:
    name = "aws"
    display_name = "AWS"
    evidence_source = "ec2"
    drivers: tuple[str, ...] = ("ebs.csi.aws.com", _AUTO_MODE_DRIVER)
    controller_app_labels: tuple[str, ...] = ("ebs-csi-controller", "aws-ebs-csi-driver-controller")
    node_plugin_app_labels: tuple[str, ...] = ("ebs-csi-node", "aws-ebs-csi-driver-node")
    driver_image = "aws-ebs-csi-driver"
    in_tree_plugin = "kubernetes.io/aws-ebs"
    gate_suffix = "AWS"
    stuck_after = timedelta(minutes=2)
    default_detach_grace = timedelta(minutes=1)
    attaches_by_updating_vm = False
    has_one_handle_per_disk = True
    caller_names_snapshots = False
    has_unstoppable_vms = True
    attach_limit_counts_all_disks = False
    mention_pattern = r"(?i)\b(?:vol-[0-9a-f]{8}|ebs\b|ec2\b|aws\b|amazonaws|eks\b)"
    deletes_disk_without_key_access = True
    tags_that_policies_require: tuple[str, ...] = (
        "ebs.csi.aws.com/cluster",
        "ebs.csi.aws.com/cluster-name",
        "eks:eks-cluster-name",
    )
    example_role_scope = "on resources that have the cluster's tag"
    has_zone_redundant_disks = False
    migration_translates_topology = True
    records_last_use = False
    managed_service = "EKS"
    managed_service_substrings: tuple[str, ...] = ("eks.amazonaws.com/", "-eks-")
    cluster_name_label = ""
    detach_warning = "A detach cannot be cancelled once it is sent."
    # If the driver is denied a new volume's KMS key, EC2 deletes the volume. The driver then sees
    # NotFound, so that error is included.
    denial_pattern = (
        r"UnauthorizedOperation|CustomerKeyHasBeenRevoked|AccessDenied|InvalidVolume\.NotFound"
    )
    slots_shared_with_nics = 28  # Most Nitro instances have this many.

    disk = staticmethod(ids.disk)
    vm = staticmethod(ids.vm)
    snapshot = staticmethod(ids.snapshot)
    decode = staticmethod(decode)
    list_price = staticmethod(prices.list_price)
    performance_price = staticmethod(prices.performance_price)

    def symptoms(self) -> Sequence[Symptom]:
        return load_symptoms("cloud.aws")

    def max_size_gib(self, disk: Disk) -> int:
        volume_type = disk.settings.get("VolumeType", "")
        # With Multi-Attach, only io2 can be modified.
        if disk.is_multi_attach and volume_type == "io1":
            return disk.size_gib
        return _LARGEST_GIB.get(volume_type, 16384)

    def max_attached_size_gib(self, disk: Disk) -> int:
        return self.max_size_gib(disk)

    def snapshot_needs_background_copy(self, disk: Disk) -> bool:
        return False

    def snapshot_command(self, disk: Ref, region: str) -> list[str]:
        return _ec2_command("CreateSnapshot", region, {"VolumeId": disk.id})

    def without_unused_fields(self, reading: Reading) -> Reading:
        return trim_reading(reading, SHAPES)

    def redact(self, reading: Reading, redact: Callable[[str], str]) -> Reading:
        return reading  # volmedic reads no free text from EC2.

    def from_dump(self, document: Json) -> Reading | None:
        if not {"Volumes", "Reservations"} & document.keys():
            if {"VolumeId", "InstanceId", "ReservationId"} & document.keys():
                raise ValueError("it has only part of EC2's reply (save it without --query)")
            return None

        def list_field(parent: object, key: str) -> list[Json]:
            if not isinstance(parent, dict):
                raise ValueError(f"the entry that should contain {key} is not a JSON object")
            if not isinstance(items := parent.get(key) or [], list):
                raise ValueError(f"its {key} field is not a list")
            return items

        reading = Reading(cloud=self.name, disks=list_field(document, "Volumes"))
        for reservation in filter(None, list_field(document, "Reservations")):
            reading.vms += list_field(reservation, "Instances")
            reading.account = reservation.get("OwnerId") or reading.account
        zones = (volume.availability_zone for volume in SHAPES.disk.decode_all(reading.disks).items)
        reading.region = next(filter(None, map(ids.region_of, zones)), "")
        return reading

    def command(self, change: CloudChange, region: str) -> list[str]:
        operation, params = call_for(change)
        return _ec2_command(operation, change.region or region, params)

    def list_snapshots_command(self, disk: Ref, region: str) -> list[str]:
        return _ec2_command(
            "DescribeSnapshots", region, {"Filters": f"Name=volume-id,Values={disk.id}"}
        )

    def claim_from_tags(self, tags: Mapping[str, str]) -> str | None:
        parts = [tags.get(CLAIM_TAG.format(e), "") for e in ("namespace", "name")]
        return "/".join(parts) if all(parts) else None

    def type_and_size(self, settings: Mapping[str, Any]) -> tuple[str, int]:
        return settings.get("VolumeType", ""), settings.get("Size", 0)

    def was_created_from(self, disk: Disk, snapshot: Snapshot) -> bool:
        return disk.source == snapshot.id

    def new_disk_ref(self, name: str, beside: Ref) -> Ref | None:
        return None

    def driver_tags_for(self, pv: str, claim: str) -> dict[str, str]:
        namespace, _, name = claim.partition("/")
        return {
            "ebs.csi.aws.com/cluster": "true",  # The driver's IAM policy requires it.
            **dict.fromkeys(PV_TAGS, pv),
            CLAIM_TAG.format("namespace"): namespace,
            CLAIM_TAG.format("name"): name,
        }

    def account_in_id(self, ref: Ref) -> str | None:
        return None

    def is_cluster_tag(self, name: str) -> bool:
        return name in self.tags_that_policies_require or names_a_cluster(name)

    def cluster_tags_for(self, cluster_name: str, driver: str) -> dict[str, str]:
        is_auto_mode = driver == _AUTO_MODE_DRIVER
        name_tag = "eks:eks-cluster-name" if is_auto_mode else "ebs.csi.aws.com/cluster-name"
        return {name_tag: cluster_name, f"kubernetes.io/cluster/{cluster_name}": "owned"}

    def volume_attributes_for(self, settings: Mapping[str, Any]) -> dict[str, str]:
        return {}

    def settings_with_type(self, settings: Mapping[str, Any], disk_type: str) -> Json:
        volume_type = disk_type.lower()
        if volume_type not in _TYPES:
            raise ValueError(f"the types are {', '.join(_TYPES)}")
        if volume_type == settings.get("VolumeType"):
            return {**settings}
        if settings.get("MultiAttachEnabled") and volume_type not in _TYPES_THAT_NEED_IOPS:
            raise ValueError("a Multi-Attach volume needs Provisioned IOPS, such as io2")
        # Each type has its own limits for these settings, so the new type's defaults are used.
        type_specific = ("Iops", "Throughput", "TrimOnAttach", MULTI_ZONE_SETTING)
        changed = {name: value for name, value in settings.items() if name not in type_specific}
        if volume_type in _TYPES_THAT_NEED_IOPS:
            changed["Iops"] = min(_DEFAULT_IOPS, _MAX_IOPS_PER_GIB * settings.get("Size", 0))
        return {**changed, "VolumeType": volume_type}

    def settings_with_size(self, settings: Mapping[str, Any], size_gib: int) -> Json:
        return {**settings, "Size": size_gib}

    def settings_for_several_nodes(self, settings: Mapping[str, Any], node_count: int) -> Json:
        if settings.get("VolumeType") not in _TYPES_THAT_NEED_IOPS:
            settings = self.settings_with_type(settings, "io2")
        return {**settings, "MultiAttachEnabled": True}

    def default_disk_settings(self, snapshot: Snapshot) -> Json:
        # No KMS key is set, because the volume inherits the snapshot's key.
        return {
            "VolumeType": "gp3",
            **snapshot.disk_settings,
        }

    def settings_with_zone(self, settings: Mapping[str, Any], zone: str) -> Json:
        if ids.region_of(zone) in (None, zone):
            raise ValueError("the zone must be a full zone name, such as eu-west-1a")
        old_zone = settings.get("AvailabilityZone", zone)
        if ids.region_of(zone) != ids.region_of(old_zone):
            raise ValueError(f"the zone must be in the snapshot's region, as {old_zone} is")
        changed = {**settings, "AvailabilityZone": zone}
        multi_zone = settings.get(MULTI_ZONE_SETTING, {})
        if {"AvailabilityZone": zone} in multi_zone.get("StandbyAvailabilityZones", ()):
            # The standby replica must be in another zone, so the two zones change places.
            standby = [{"AvailabilityZone": old_zone}]
            changed[MULTI_ZONE_SETTING] = {**multi_zone, "StandbyAvailabilityZones": standby}
        return changed

    def zone_from_settings(self, settings: Mapping[str, Any]) -> str | None:
        return str(settings.get("AvailabilityZone", ""))
