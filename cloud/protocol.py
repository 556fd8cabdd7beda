"""What each cloud implements: a pure `Dialect`, and a `Provider` that makes the API calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from enum import StrEnum
from typing import Any, Protocol

import msgspec

from apiutil.calls import CallPolicy
from cloud.model import CloudView, Disk, Ref, Snapshot
from cloud.symptom import Symptom

Json = dict[str, Any]

CANNOT_STOP = "cannot-stop"  # The error code for a kind of VM that cannot be stopped.
# The error code for credentials that are rejected or cannot be renewed.
CREDENTIALS_EXPIRED = "expired"


class CloudError(Exception):
    def __init__(
        self,
        message: str,
        hint: str = "",
        *,
        code: str = "",
        retryable: bool = False,
        throttled: bool = False,
        retry_after: float = 0,
        request_id: str = "",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code
        self.retryable = retryable or throttled
        self.throttled = throttled
        self.retry_after = retry_after
        self.request_id = request_id


class Reading(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A cloud's replies, as plain JSON or as decoded structs. Captures store this."""

    cloud: str
    account: str = ""
    region: str = ""
    time: datetime | None = None
    # True if the account and the region are confirmed to be the cluster's.
    proven: bool = False
    disks: list[Any] = []
    vms: list[Any] = []
    snapshots: list[Any] | None = None
    absent: list[str] = []  # The ids that were asked for, and confirmed not to exist.
    unread: list[str] = []  # Why some objects could not be read.
    # Like `unread`, but for failures that a retry may fix. Captures store it as `unread_for_now`.
    temporarily_unread: list[str] = msgspec.field(default_factory=list, name="unread_for_now")
    unreadable: list[str] = []  # An error for each object that could not be decoded.
    snapshots_partial: bool = False
    regions: dict[str, str] = {}  # This maps the id of each object outside `region` to its region.

    def note_unread(self, subject: str, error: CloudError) -> None:
        reasons = self.temporarily_unread if error.retryable else self.unread
        reasons.append(
            f"{subject} could not be read: {error.message.rstrip('.')}. {error.hint}".strip()
        )


@dataclass(frozen=True, kw_only=True)
class CloudReadRequest:
    """The objects that one read of a cloud must fetch."""

    # The disks that the cluster refers to. Finding one of them confirms the account.
    disks: frozenset[Ref] = frozenset()
    extra_disks: frozenset[Ref] = frozenset()  # Other disks, such as those that a user named.
    vms: frozenset[Ref] = frozenset()
    cluster_vms: tuple[Ref, ...] = ()  # The VMs of the healthiest nodes come first.
    # The disks that are tagged with these PV names are read too.
    tagged_pv_names: frozenset[str] = frozenset()
    # Set this to also read every disk that is attached to one of `vms`.
    include_attached_disks: bool = False
    # Set this to read every disk and VM, and not only those named above.
    read_whole_account: bool = False
    # Set this if no write depends on the read. It may then skip other nodes' VMs.
    skip_other_vms: bool = False
    # Set this to also read the safety snapshots.
    include_safety_snapshots: bool = False
    # Snapshots to read in addition to safety snapshots.
    other_snapshots: frozenset[Ref] = frozenset()
    # Also read the snapshots, taken by any tool, of these disks or with the tags of these claims.
    snapshots_of_disks: frozenset[Ref] = frozenset()
    snapshots_of_claims: frozenset[str] = frozenset()
    # The zone of each disk and VM, according to the cluster.
    zones: Mapping[Ref, str] = field(default_factory=dict)
    cluster_zones: frozenset[str] = frozenset()  # The zones of all the nodes and PVs.


class Verb(StrEnum):
    DETACH = "detach"
    FORCE_DETACH = "force-detach"
    STOP = "stop"
    TERMINATE = "terminate"
    START = "start"
    REMOVE_FROM_VM_MODEL = "drop-disks"
    CLEAR_FAILURE = "clear-failure"
    SNAPSHOT = "snapshot"
    TAG_SNAPSHOT = "tag-snapshot"
    TAG_DISK = "tag-disk"
    DELETE = "delete"
    RESTORE = "restore"
    DELETE_SNAPSHOT = "delete-snapshot"


@dataclass(frozen=True)
class CloudChange:
    """One write to a cloud, as data. A dialect prints it as a command, and a provider sends it."""

    verb: Verb
    vm: Ref | None = None
    disks: tuple[Ref, ...] = ()
    vm_uid: str = ""
    snapshot: Snapshot | None = None
    # The name of the disk or snapshot to create. A second call with the same name creates nothing.
    name: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    region: str = ""  # The region of the object to change.
    # Disks that already have toBeDetached set, and that this update will also detach.
    pending_detaches: tuple[Ref, ...] = ()

    @property
    def required_vm(self) -> Ref:
        assert self.vm
        return self.vm

    @property
    def subject(self) -> Ref:
        """The object whose location decides where the call is sent."""
        return self.vm or (self.disks[0] if self.disks else self.required_snapshot.disk)

    @property
    def required_snapshot(self) -> Snapshot:
        assert self.snapshot
        return self.snapshot


@dataclass(frozen=True)
class WriteReceipt:
    request_id: str = ""
    operation: str = ""  # The operation to poll, if the write continues after the reply.
    retry_after: float = 0


@dataclass(frozen=True)
class ProviderSettings:
    calls: CallPolicy
    profile: str | None = None
    region: str | None = None
    zones: tuple[str, ...] = ()  # The zones of the cluster's nodes.


class Provider(Protocol):
    def identity(self) -> str: ...

    def read(self, wanted: CloudReadRequest) -> Reading: ...

    def start(self, change: CloudChange) -> WriteReceipt:
        """Sends the write once, and does not wait for it to finish."""

    def poll_operation(self, receipt: WriteReceipt) -> WriteReceipt | None:
        """Polls an operation. Returns None once it has succeeded, and raises if it has failed."""

    def missing_rights(self, change: CloudChange) -> list[str]: ...


class Dialect(Protocol):
    name: str
    display_name: str
    evidence_source: str  # The label for this cloud's facts in a finding's evidence.
    drivers: tuple[str, ...]
    # The `app` labels of the CSI controller's pods, with the usual one first.
    controller_app_labels: tuple[str, ...]
    node_plugin_app_labels: tuple[str, ...]
    driver_image: str
    in_tree_plugin: str
    gate_suffix: str
    stuck_after: timedelta
    default_detach_grace: timedelta
    # True if disks are attached and detached by updating the VM's whole model, as on Azure. A VM
    # then accepts one update at a time, and one update may change many disks.
    attaches_by_updating_vm: bool
    # True if a disk has only one CSI handle, which follows from its id.
    has_one_handle_per_disk: bool
    caller_names_snapshots: bool  # True if the caller chooses a new snapshot's name.
    has_unstoppable_vms: bool  # True if some VMs cannot be stopped, only terminated.
    # True if a node's volume limit includes the VM's own disks, and not only those of Kubernetes.
    attach_limit_counts_all_disks: bool
    mention_pattern: str  # This matches a text that is about this cloud.
    # True if the cloud accepts a request for a disk whose key the caller may not use, and then
    # deletes the disk.
    deletes_disk_without_key_access: bool
    # The driver's usual policies allow it to change only a disk that has one of these tags.
    tags_that_policies_require: tuple[str, ...]
    # This phrase says where the roles in examples/access/ allow their writes.
    example_role_scope: str
    has_zone_redundant_disks: bool
    # True if CSI migration replaces the deprecated zone labels in an in-tree PV's node affinity.
    migration_translates_topology: bool
    records_last_use: bool  # True if a disk without `last_used_at` has never been attached.
    managed_service: str  # The name of the cloud's managed Kubernetes service.
    # Text that identifies that service in node labels or kubelet versions.
    managed_service_substrings: tuple[str, ...]
    # The node label, if any, that names the cluster in the same way as its disks do.
    cluster_name_label: str
    detach_warning: str
    denial_pattern: str  # A pattern for the errors that are reported as `cloud-denied`.
    # The number of attachment slots on a VM whose disks and network interfaces share the slots.
    slots_shared_with_nics: int

    def symptoms(self) -> Sequence[Symptom]: ...

    def max_size_gib(self, disk: Disk) -> int:
        """The largest size that the disk's type allows."""

    def max_attached_size_gib(self, disk: Disk) -> int:
        """The largest size to which the disk can grow without being detached."""

    def snapshot_needs_background_copy(self, disk: Disk) -> bool:
        """Whether the driver reports a snapshot of the disk only after a background copy ends."""

    def snapshot_command(self, disk: Ref, region: str) -> list[str]: ...

    def disk(self, text: str) -> Ref | None: ...

    def vm(self, text: str) -> Ref | None: ...

    def snapshot(self, text: str) -> Ref | None: ...

    def decode(self, reading: Reading) -> CloudView: ...

    def without_unused_fields(self, reading: Reading) -> Reading:
        """Keeps only the fields that `decode` reads."""

    def redact(self, reading: Reading, redact: Callable[[str], str]) -> Reading:
        """Applies `redact` to the free text in the cloud's objects."""

    def from_dump(self, document: Json) -> Reading | None:
        """Reads the output of the cloud's own CLI. Returns None for any other document.

        Raises ValueError, with the reason, if it is that CLI's output and cannot be used.
        """

    def command(self, change: CloudChange, region: str) -> list[str]: ...

    def list_snapshots_command(self, disk: Ref, region: str) -> list[str]: ...

    def claim_from_tags(self, tags: Mapping[str, str]) -> str | None:
        """Returns the key of the claim that a disk's or a safety snapshot's tags name."""

    def type_and_size(self, settings: Mapping[str, Any]) -> tuple[str, int]:
        """Returns a disk's type, and its size in GiB."""

    def list_price(self, kind: str, size_gib: int) -> float | None:
        """Returns US dollars per month for the capacity of that disk type, or of a `snapshot`."""

    def performance_price(self, settings: Mapping[str, Any]) -> float:
        """Returns US dollars per month for the disk's provisioned IOPS and throughput."""

    def account_in_id(self, ref: Ref) -> str | None:
        """Returns the resource's account or subscription, if its id includes that."""

    def was_created_from(self, disk: Disk, snapshot: Snapshot) -> bool: ...

    def new_disk_ref(self, name: str, beside: Ref) -> Ref | None:
        """Returns the id that a new disk will have, if the id follows from its name."""

    def driver_tags_for(self, pv: str, claim: str) -> dict[str, str]:
        """Returns the tags that the CSI driver would put on the disk of this PV and claim."""

    def is_cluster_tag(self, name: str) -> bool:
        """Whether the tag links a disk to its cluster, so that an access policy may require it."""

    def cluster_tags_for(self, cluster_name: str, driver: str) -> dict[str, str]:
        """Returns the cluster tags that the driver would give a disk in this cluster."""

    def volume_attributes_for(self, settings: Mapping[str, Any]) -> dict[str, str]:
        """Returns the volumeAttributes that the driver needs in order to attach such a disk."""

    def settings_with_type(self, settings: Mapping[str, Any], disk_type: str) -> Json:
        """Returns the settings with this type. Raises ValueError if the disk cannot have it."""

    def settings_with_size(self, settings: Mapping[str, Any], size_gib: int) -> Json: ...

    def settings_for_several_nodes(self, settings: Mapping[str, Any], node_count: int) -> Json:
        """Returns the settings of a disk that this many VMs can attach at the same time."""

    def default_disk_settings(self, snapshot: Snapshot) -> Json:
        """Returns the settings of a general-purpose disk that can hold the snapshot."""

    def settings_with_zone(self, settings: Mapping[str, Any], zone: str) -> Json:
        """Returns the settings with this zone. Raises ValueError if the cloud has no such zone."""

    def zone_from_settings(self, settings: Mapping[str, Any]) -> str | None:
        """Returns the zone of nodes that can attach the disk: "" for no zone, and None for any."""


def garbled_reply_error(cloud: str, problem: str) -> CloudError:
    hint = "If the error continues, check any proxy between this computer and the cloud."
    return CloudError(f"{cloud} sent an invalid reply: {problem}", hint, retryable=True)


def parse_date_header(date_header: str, cloud: str) -> datetime:
    try:
        date = parsedate_to_datetime(date_header)
    except (ValueError, OverflowError) as error:
        raise garbled_reply_error(cloud, "its Date header is not a valid date") from error
    return date if date.tzinfo else date.replace(tzinfo=UTC)
