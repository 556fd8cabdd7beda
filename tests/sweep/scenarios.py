"""What the sweep runs: one scenario for each kind of step, with the calls that it makes."""

from collections.abc import Callable
from dataclasses import dataclass

from runbooks.sandbox.binaries import CURRENT_VERSION
from runbooks.sandbox.incidents import PreparedIncident, claims, disks, drivers, gates, vms, volumes
from tests.e2e.test_clean_up import released
from tests.harness import EVERYTHING, NOW
from tests.sweep import cures
from tests.sweep.cures import CURES

KINDS = ("pods", "persistentvolumes", "persistentvolumeclaims", "volumeattachments", "nodes")
LISTS = tuple(f"list {kind}" for kind in (*KINDS, "csinodes", "leases", "storageclasses", "events"))
BOOKKEEPING = (
    "get namespaces",
    "list namespaces",
    "create selfsubjectreviews",
    "get leases",
    "create leases",
    "delete leases",
    "create events",
)
ALLOWED = ("--allow", f"{EVERYTHING[1]},grow-volume")
NEW_OBJECTS = ("create persistentvolumes", "create persistentvolumeclaims")
EVICTION = "create pods/eviction"
BEFORE_AN_EVICTION = (
    "list poddisruptionbudgets",
    "list statefulsets",
    "create selfsubjectaccessreviews",
)
INSTANCE = "virtualmachinescalesets/virtualmachines"


@dataclass(frozen=True)
class Scenario:
    cloud: str
    stage: Callable
    calls: tuple  # These get faults: its own writes, and the reads that no earlier scenario has.
    cure: Callable = lambda world, staged: None  # asserts what else must hold at the end

    def __str__(self):
        return f"{self.cloud}-{self.stage.__name__}"


def fix(stage):
    def command(world, cli):
        staged = stage(world)
        options = [*staged.options, *staged.fix_options, *NOW, "--grace", "1s", *ALLOWED]
        return ["fix", *staged.target, *options], staged

    command.__name__ = stage.__name__
    return command


def of_a_claim(cloud, stage, calls):
    return Scenario(cloud, fix(stage), calls, CURES[stage])


def undoing(stage):
    def command(world, cli):
        run = cli.fix(*stage(world).target, *EVERYTHING, expect=0).json["run"]
        return ["undo", run], PreparedIncident([])

    command.__name__ = f"undo_{stage.__name__}"
    return command


def reused_snapshot(world, cli):
    words, staged = fix(volumes.twins)(world, cli)
    world.cloud.disk_faults[staged.unused_disk].snapshot_seconds = 2
    cli.fix(*staged.target, *EVERYTHING, "--timeout", "1s", expect=3)
    return words, staged


def expired_snapshot(world, cli):
    staged = volumes.twins(world)
    cli.fix(*EVERYTHING, expect=0)
    return ["fix", "--keep-snapshots", "0s", "--allow", "delete-snapshot"], staged


def restoring(source):
    return ["restore", source, "--as", cures.RESTORED, "-n", "db"]


def restore_deleted(world, cli):
    staged = volumes.twins(world)
    cli.fix(*EVERYTHING, expect=0)
    return restoring(staged.unused_disk), staged


def restore_twin(world, cli):
    return restoring(volumes.twins(world).unused_disk), PreparedIncident([])


def restore_released(world, cli):
    disks.running_database(world)
    return restoring(f"pv/{released(world, 'left').pv}"), PreparedIncident([])


def invalid_gate(world):
    pods = gates.control_plane(world, 1, "CSIMigrationAWS=true", {}, CURRENT_VERSION)
    return PreparedIncident(
        [], options=["--manifest", str(pods.hosts["cp-1"].manifests / gates.MANIFEST)]
    )


# A call is a name, or a name and how many of them go through first.
SCENARIOS = (
    Scenario(
        "aws",
        fix(disks.dangling),
        (
            *LISTS,
            *BOOKKEEPING,
            "GetCallerIdentity",
            "DescribeVolumes",
            "DescribeInstances",
            "DetachVolume",
        ),
    ),
    Scenario(
        "aws",
        fix(disks.stuck_detaching),
        (("DetachVolume", 1), "patch volumeattachments", "get pods", "get volumeattachments"),
    ),
    Scenario("aws", fix(disks.spot_node_unreachable), ("TerminateInstances",)),
    Scenario(
        "aws", fix(disks.unreachable_node), ("StopInstances", "delete pods", "patch nodes/status")
    ),
    Scenario("aws", fix(disks.phantom), (EVICTION,)),
    Scenario("aws", fix(disks.spot_node_gone), ("delete volumeattachments",)),
    Scenario("aws", fix(disks.pv_gone), (("patch volumeattachments", 1),)),
    Scenario("aws", fix(drivers.mount_lock), (EVICTION, "get pods/log")),
    Scenario("aws", fix(volumes.twins), ("DescribeSnapshots", "CreateSnapshot", "DeleteVolume")),
    Scenario("aws", reused_snapshot, ("CreateTags",)),
    Scenario("aws", undoing(volumes.twins), ("CreateVolume",)),
    Scenario("aws", undoing(disks.unreachable_node), ("StartInstances",)),
    Scenario("aws", fix(invalid_gate), ("get nodes/proxy/configz", "get endpoints")),
    Scenario(
        "azure",
        fix(disks.dangling),
        (
            "disks/list",
            f"{INSTANCE}/list",
            f"{INSTANCE}/read",
            f"{INSTANCE}/write",
            "get operation",
        ),
    ),
    Scenario("azure", fix(disks.stuck_detaching), ((f"{INSTANCE}/write", 1),)),
    Scenario("azure", fix(disks.unreachable_node), (f"{INSTANCE}/poweroff",)),
    Scenario("azure", fix(vms.deleted_disks), ("disks/read", f"{INSTANCE}/write")),
    Scenario("azure", fix(vms.failed_vm), (f"{INSTANCE}/write",)),
    Scenario("azure", fix(volumes.twins), ("snapshots/list", "snapshots/write", "disks/delete")),
    Scenario("azure", undoing(volumes.twins), ("disks/write",)),
    Scenario("azure", undoing(disks.unreachable_node), (f"{INSTANCE}/start",)),
    of_a_claim(
        "aws", claims.class_came_back, ("list volumesnapshots", "patch persistentvolumeclaims")
    ),
    of_a_claim("azure", claims.resize_after_detach, ("patch persistentvolumeclaims",)),
    of_a_claim("aws", claims.resize_needs_restart, (EVICTION, *BEFORE_AN_EVICTION)),
    of_a_claim(
        "aws", claims.full_volume, ("get nodes/proxy/stats/summary", "patch persistentvolumeclaims")
    ),
    Scenario(
        "aws",
        expired_snapshot,
        ("DeleteSnapshot", "list volumesnapshotcontents"),
        cures.has_no_snapshot,
    ),
    Scenario("azure", expired_snapshot, ("snapshots/delete",), cures.has_no_snapshot),
    Scenario("aws", restore_deleted, ("CreateVolume", *NEW_OBJECTS), cures.restored_once),
    Scenario("azure", restore_deleted, ("disks/write", *NEW_OBJECTS), cures.restored_once),
    Scenario("aws", restore_twin, ("CreateTags",), cures.restored_once),
    Scenario("azure", restore_twin, ("disks/write",), cures.restored_once),
    Scenario("aws", restore_released, ("patch persistentvolumes",), cures.restored_once),
)
