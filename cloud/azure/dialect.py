"""Everything about Azure that needs no API call."""

import json
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, assert_never

from cloud.azure import bodies, dumps, ids, prices
from cloud.azure.decode import (
    SHAPES,
    SKUS_WITH_FIXED_PERFORMANCE,
    ULTRA_AND_V2_SKUS,
    claim_from_tags,
    decode,
    redact_reading,
)
from cloud.model import Disk, Ref, Snapshot
from cloud.protocol import CloudChange, Json, Reading, Verb
from cloud.shapes import trim_reading
from cloud.symptom import Symptom
from cloud.symptom_files import load_symptoms

_LARGEST_SMALL_DISK_GIB = 4096


def _az_rest_command(method: str, url: str, body: Json) -> list[str]:
    text = json.dumps(body, separators=(",", ":"))
    return ["az", "rest", "--method", method, "--url", url, "--body", text]


def _vm_command(action: str, vm: Ref) -> list[str]:
    resource_id = ids.parse_valid_id(vm.id)
    if resource_id.instance is None:
        return ["az", "vm", action, "--ids", vm.id]
    scope_flags = [
        "--subscription",
        resource_id.subscription,
        "-g",
        resource_id.group,
        "-n",
        resource_id.name,
    ]
    flag = "--instance-id" if action == "update" else "--instance-ids"
    return ["az", "vmss", action, *scope_flags, flag, resource_id.instance]


def _is_ultra_or_v2(disk: Disk) -> bool:
    return disk.settings.get("sku", {}).get("name") in ULTRA_AND_V2_SKUS


def _has_4096_byte_sectors(settings: Mapping[str, Any]) -> bool:
    creation_data = settings.get("properties", {}).get("creationData", {})
    return bool(creation_data.get("logicalSectorSize") == 4096)


def _without(mapping: Mapping[str, Any], *names: str) -> Json:
    return {name: value for name, value in mapping.items() if name not in names}


class AzureDialect:
    name = "azure"
    display_name = "Azure"
    evidence_source = "azure"
    drivers: tuple[str, ...] = ("disk.csi.azure.com",)
    controller_app_labels: tuple[str, ...] = (
        "csi-azuredisk-controller",
        "azure-disk-csi-driver-controller",
    )
    node_plugin_app_labels: tuple[str, ...] = ("csi-azuredisk-node", "azure-disk-csi-driver-node")
    driver_image = "azuredisk-csi"
    in_tree_plugin = "kubernetes.io/azure-disk"
    gate_suffix = "AzureDisk"
    stuck_after = timedelta(minutes=5)
    default_detach_grace = timedelta(minutes=4)
    attaches_by_updating_vm = True
    has_one_handle_per_disk = False
    caller_names_snapshots = True
    has_unstoppable_vms = False
    attach_limit_counts_all_disks = True
    mention_pattern = r"(?i)azure|/subscriptions/|Microsoft\.Compute|\baks\b"
    deletes_disk_without_key_access = False
    tags_that_policies_require: tuple[str, ...] = ()
    example_role_scope = "in the scopes where it is assigned"
    has_zone_redundant_disks = True
    migration_translates_topology = False
    records_last_use = True
    managed_service = "AKS"
    managed_service_substrings: tuple[str, ...] = ("kubernetes.azure.com/",)
    cluster_name_label = "kubernetes.azure.com/cluster"
    detach_warning = "A detach updates the whole VM, but does not change its other disks."
    denial_pattern = (
        "AuthorizationFailed|RequestDisallowedByPolicy|AccessDenied"
        # The driver shortens a long error, and only these words of a denial may remain.
        r"|policyAssignmentId|linked scope\(s\)"
    )
    slots_shared_with_nics = 0

    disk = staticmethod(ids.disk)
    vm = staticmethod(ids.vm)
    snapshot = staticmethod(ids.snapshot)
    decode = staticmethod(decode)
    claim_from_tags = staticmethod(claim_from_tags)
    redact = staticmethod(redact_reading)
    list_price = staticmethod(prices.list_price)
    performance_price = staticmethod(prices.performance_price)

    def symptoms(self) -> Sequence[Symptom]:
        return load_symptoms("cloud.azure")

    def max_size_gib(self, disk: Disk) -> int:
        return 65536 if _is_ultra_or_v2(disk) else 32767

    def max_attached_size_gib(self, disk: Disk) -> int:
        """Applies the limits in Azure's documentation for expanding a disk without downtime."""
        # Reserved means that the disk's VM is deallocated.
        if not disk.attachments or disk.state == "Reserved":
            return self.max_size_gib(disk)
        if disk.is_multi_attach:
            return disk.size_gib
        if disk.size_gib <= _LARGEST_SMALL_DISK_GIB and not _is_ultra_or_v2(disk):
            return _LARGEST_SMALL_DISK_GIB
        return self.max_size_gib(disk)

    def snapshot_needs_background_copy(self, disk: Disk) -> bool:
        return _is_ultra_or_v2(disk)

    def snapshot_command(self, disk: Ref, region: str) -> list[str]:
        _, _, subscription, _, group, *_ = disk.id.split("/")
        scope_flags = ["--subscription", subscription, "--resource-group", group]
        source = ["--source", disk.id, "--incremental", "true"]
        return [
            "az",
            "snapshot",
            "create",
            *scope_flags,
            "--name",
            f"{disk.name[:66]}-before-repair",
            *source,
        ]

    def without_unused_fields(self, reading: Reading) -> Reading:
        return trim_reading(reading, SHAPES)

    def from_dump(self, document: Json) -> Reading | None:
        return dumps.reading_of(document)

    def command(self, change: CloudChange, region: str) -> list[str]:
        match change.verb:
            case Verb.DETACH | Verb.FORCE_DETACH:
                url = f"{change.required_vm.id}/attachDetachDataDisks?api-version=2024-07-01"
                return _az_rest_command("post", url, bodies.detach(change))
            case Verb.STOP:
                return [*_vm_command("stop", change.required_vm), "--skip-shutdown"]
            case Verb.TERMINATE:
                raise ValueError("volmedic never terminates an Azure VM, because it can be stopped")
            case Verb.START:
                return _vm_command("start", change.required_vm)
            case Verb.REMOVE_FROM_VM_MODEL | Verb.CLEAR_FAILURE:
                words = _vm_command("update", change.required_vm)
                for position in sorted(change.settings.get("positions", ()), reverse=True):
                    words += ["--remove", "storageProfile.dataDisks", str(position)]
                return words
            case Verb.SNAPSHOT:
                url = ids.parse_valid_id(change.disks[0].id).id_in_same_group(
                    "snapshots", change.name
                )
                return _az_rest_command(
                    "put", f"{url}?api-version=2024-03-02", bodies.snapshot(change)
                )
            case Verb.TAG_SNAPSHOT | Verb.TAG_DISK:
                resource = change.disks[0] if change.disks else change.required_snapshot
                merge = ["--resource-id", resource.id, "--operation", "merge", "--tags"]
                return [
                    "az",
                    "tag",
                    "update",
                    *merge,
                    *(f"{k}={v}" for k, v in change.tags.items()),
                ]
            case Verb.DELETE:
                return ["az", "disk", "delete", "--ids", change.disks[0].id, "--yes"]
            case Verb.DELETE_SNAPSHOT:
                return ["az", "snapshot", "delete", "--ids", change.required_snapshot.id]
            case Verb.RESTORE:
                url = f"{change.subject.id}?api-version=2024-03-02"
                return _az_rest_command("put", url, bodies.restore(change))
            case _:
                assert_never(change.verb)

    def list_snapshots_command(self, disk: Ref, region: str) -> list[str]:
        resource_id = ids.parse_valid_id(disk.id)
        return [
            "az",
            "snapshot",
            "list",
            "--subscription",
            resource_id.subscription,
            "-g",
            resource_id.group,
        ]

    def type_and_size(self, settings: Mapping[str, Any]) -> tuple[str, int]:
        size = settings.get("properties", {}).get("diskSizeGB", 0)
        return settings.get("sku", {}).get("name", ""), size

    def was_created_from(self, disk: Disk, snapshot: Snapshot) -> bool:
        return disk.source == snapshot.id.lower()

    def new_disk_ref(self, name: str, beside: Ref) -> Ref | None:
        return ids.disk(ids.parse_valid_id(beside.id).id_in_same_group("disks", name))

    def driver_tags_for(self, pv: str, claim: str) -> dict[str, str]:
        namespace, _, name = claim.partition("/")
        created_for = {"pv-name": pv, "pvc-namespace": namespace, "pvc-name": name}
        return {f"kubernetes.io-created-for-{key}": value for key, value in created_for.items()}

    def account_in_id(self, ref: Ref) -> str | None:
        return ids.parse_valid_id(ref.id).subscription.lower()

    def is_cluster_tag(self, name: str) -> bool:
        return False  # The resource group links a disk to its cluster.

    def cluster_tags_for(self, cluster_name: str, driver: str) -> dict[str, str]:
        return {}

    def volume_attributes_for(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """The driver's ControllerPublishVolume reads these from the PV, and not from the disk."""
        max_shares = settings.get("properties", {}).get("maxShares", 1)
        attributes = {"maxShares": str(max_shares)} if max_shares > 1 else {}
        # The driver's default is ReadOnly, and these disks support no host caching.
        if attributes or self.type_and_size(settings)[0] in ULTRA_AND_V2_SKUS:
            attributes["cachingMode"] = "None"
        return attributes

    def settings_with_type(self, settings: Mapping[str, Any], disk_type: str) -> Json:
        skus = (*SKUS_WITH_FIXED_PERFORMANCE, *ULTRA_AND_V2_SKUS)
        sku = next((each for each in skus if each.lower() == disk_type.lower()), None)
        if sku is None:
            raise ValueError(f"the SKUs are {', '.join(skus)}")
        if sku == self.type_and_size(settings)[0]:
            return {**settings}
        if _has_4096_byte_sectors(settings) and sku not in ULTRA_AND_V2_SKUS:
            raise ValueError(
                f"the snapshot has 4096-byte sectors, which need {' or '.join(ULTRA_AND_V2_SKUS)}"
            )
        sku_specific = ["tier", "burstingEnabled", "diskIOPSReadWrite", "diskMBpsReadWrite"]
        properties = _without(settings.get("properties", {}), *sku_specific)
        if sku not in ULTRA_AND_V2_SKUS:
            properties = _without(properties, "creationData")
        elif "creationData" not in properties:
            # These SKUs have 4096-byte sectors by default, and the other SKUs have 512 bytes.
            properties["creationData"] = {"logicalSectorSize": 512}
        location = _without(settings, "zones") if sku.endswith("_ZRS") else settings
        return {**location, "sku": {"name": sku}, "properties": properties}

    def settings_with_size(self, settings: Mapping[str, Any], size_gib: int) -> Json:
        # The old performance tier may be below the lowest tier for the new size.
        properties = _without(settings.get("properties", {}), "tier")
        return {**settings, "properties": {**properties, "diskSizeGB": size_gib}}

    def settings_for_several_nodes(self, settings: Mapping[str, Any], node_count: int) -> Json:
        return {**settings, "properties": {"maxShares": node_count, **settings["properties"]}}

    def default_disk_settings(self, snapshot: Snapshot) -> Json:
        is_4096 = _has_4096_byte_sectors(snapshot.disk_settings)
        settings = {**snapshot.disk_settings, "sku": {}}
        return self.settings_with_type(settings, "PremiumV2_LRS" if is_4096 else "StandardSSD_LRS")

    def settings_with_zone(self, settings: Mapping[str, Any], zone: str) -> Json:
        without_zones = _without(settings, "zones")
        region, _, number = zone.rpartition("-")
        if not region and (not zone or zone.isdigit()):  # A node in no zone reports a fault domain.
            return without_zones
        if (
            region != (location := str(settings.get("location", "")).lower())
            or not number.isdigit()
        ):
            raise ValueError(f"the zone must be in the snapshot's region, for example {location}-1")
        return (
            without_zones
            if self.zone_from_settings(settings) is None
            else {**without_zones, "zones": [number]}
        )

    def zone_from_settings(self, settings: Mapping[str, Any]) -> str | None:
        if self.type_and_size(settings)[0].endswith("_ZRS"):
            return None
        zones = settings.get("zones")
        return f"{settings['location'].lower()}-{zones[0]}" if zones else ""
