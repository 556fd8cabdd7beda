"""Only the spare twin goes, after its snapshot; and undo brings it back."""

import shlex
import subprocess

import pytest

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.azure import compute_path
from runbooks.sandbox.clouds import DAY
from runbooks.sandbox.incidents import disks, drivers, volumes
from runbooks.sandbox.incidents.disks import CLAIM, OLD_NODE
from runbooks.sandbox.incidents.volumes import add_duplicate
from runbooks.sandbox.wire import Fault
from tests.harness import EVERYTHING

DELETE = ("--allow", "delete-volume")


def on_aws(world):
    return world.cloud.driver.startswith("ebs")


def test_with_either_twin_bound_only_the_other_goes(world, cli):
    cloud = world.cloud
    staged = volumes.twins(world)
    # The CSI twin is the bound one here, and it is unattached too.
    idle = world.add_volume("idle")
    spares = {staged.unused_disk, add_duplicate(world, idle, in_tree=True)}
    if on_aws(world):
        spares.add(cloud.add_disk({"CSIVolumeName": world.add_volume("old").pv}))
    orphan = volumes.orphan(world).unused_disk
    world.await_bound()
    before = set(cloud.disks())
    shown = cli("diagnose", "--details", expect=3).text
    assert f": {100 * len(spares)} GiB" in shown and "PV no YES" in shown

    cli.fix("--playbook", "duplicate-volume", *DELETE, expect=0)

    assert before - set(cloud.disks()) == spares and orphan in cloud.disks()
    assert all(list(cloud.snapshots_of(each).values()) == ["completed"] for each in spares)


def test_what_only_looks_spare_survives_every_permission(world, cli, no_changes):
    cloud = world.cloud
    disks.add_two_nodes(world)

    def twin(claim, **tags):
        return add_duplicate(world, world.add_volume(claim), **tags)

    world.add_volume("scaled-down")
    released = world.add_volume("retained", persistentVolumeReclaimPolicy="Retain")
    world.add_pv("second", cloud.in_tree_source(by_pv := twin("by-pv")))
    world.add_pod(
        "inline",
        None,
        cloud.in_tree_source(by_pod := twin("by-pod")),
        schedulingGates=[{"name": "sandbox/held-back"}],
    )
    world.api.delete("persistentvolumeclaims", f"db/{released.claim}")
    young = world.add_volume("young")
    kept = [
        by_pv,
        by_pod,
        twin("protected", **{"volmedic-protect": ""}),
        twin("velero", **{"velero.io-backup": "b"}),
    ]
    kept.append(cloud.add_disk(cloud.tags_for(young.pv, "db/young"), age=60))
    kept.append(cloud.add_disk(cloud.tags_for(young.pv, "db/young"), DAY, source="snap-0123abcd"))
    # Two clusters restored one backup together: the PV has its old name, and a new claim.
    both = [
        cloud.add_disk(cloud.tags_for("pvc-old-uid", "db/restored"), source="snap-0123abcd")
        for _ in "ab"
    ]
    uid = world.add_claim("restored")["metadata"]["uid"]
    world.add_pv(
        "pvc-old-uid",
        world.csi_source(both[0]),
        claimRef={"namespace": "db", "name": "restored", "uid": uid},
    )
    kept.append(both[1])
    cloud.add_disk({"kubernetes.io/cluster/sandbox": "owned", "k8s.io/etcd/main": "a"})
    if on_aws(world):
        kept.append(twin("theirs", **{"kubernetes.io/cluster/other": "owned"}))
        kept.append(twin("shared", **{"kubernetes.io/cluster/sandbox": "shared"}))
    else:
        cloud.add_to_vm_model(listed := twin("listed"), world.vm(OLD_NODE))
        theirs = world.add_volume("theirs")
        cloud.disk_home = compute_path("MC_other_cluster_westeurope")
        world.add_volume("borrowed")
        kept += [listed, add_duplicate(world, theirs)]

    with no_changes():
        report = cli.fix(*EVERYTHING, "--playbook", "duplicate-volume", expect=0).json

    said = [*report["notes"], *(finding["summary"] for finding in report["findings"])]
    for disk in kept:
        assert any(
            line.startswith(disk.rsplit("/")[-1]) and ("kept" in line or "keeps" in line)
            for line in said
        ), disk


@pytest.mark.parametrize("page", [1, 2])
def test_nothing_is_deleted_on_an_incomplete_list_of_pvs(aws, cli, sandbox, no_changes, page):
    staged = volumes.twins(aws)
    if page == 2:
        sandbox.front.page_size = 1
        aws.add_volume("another")
    sandbox.wire.hooks.append(
        lambda call: (
            call.name == "list persistentvolumes"
            and ("continue" in call.detail) == (page == 2)
            and (Fault.DENY if page == 1 else Fault.FAIL)
        )
    )
    with no_changes():
        cli.fix(*EVERYTHING, expect=1)
        cli.fix(staged.unused_disk, *EVERYTHING, expect=1)


def test_a_failed_snapshot_keeps_the_disk(world, cli):
    staged = volumes.twins(world)
    world.cloud.disk_faults[staged.unused_disk].snapshot_fails = True
    assert cli.fix(*staged.target, *DELETE, expect=5).status("snapshot") == "failed"
    assert staged.unused_disk in world.cloud.disks()


def test_a_pv_that_appears_during_the_snapshot_keeps_the_disk(world, cli):
    staged = volumes.twins(world)
    world.cloud.disk_faults[staged.unused_disk].snapshot_seconds = 3
    running = cli.start_fix(*staged.target, *DELETE)
    wait_until(lambda: world.cloud.snapshots_of(staged.unused_disk), "the snapshot")
    world.add_pv("rescued", world.csi_source(staged.unused_disk))
    assert "Rule 6" in cli.finish(running, 4).reasons
    assert staged.unused_disk in world.cloud.disks()


def test_a_rerun_uses_the_snapshot_and_undo_needs_no_log(world, cli):
    staged = volumes.twins(world)
    world.cloud.disk_faults[staged.unused_disk].snapshot_seconds = 5
    was, before = world.cloud.describe(staged.unused_disk), set(world.cloud.disks())
    assert "still running" in cli.fix(*staged.target, *DELETE, "--timeout", "2s", expect=3).reasons
    run = cli.fix(*staged.target, *DELETE, expect=0).json["run"]
    assert len(world.cloud.snapshots_of(staged.unused_disk)) == 1
    cli.audit_log.unlink()

    undone = cli("undo", run, "--yes", "-o", "json", expect=0)

    (restored,) = set(world.cloud.disks()) - (before - {staged.unused_disk})
    now = world.cloud.describe(restored)
    assert now["tags"].pop("volmedic-restored-from") and now == was
    assert f"restored as {restored}" in " ".join(undone.json["notes"])
    assert cli.diagnose("--min-age", "0s", expect=0).findings == []


def test_undo_with_the_log_asks_first_and_is_safe_to_repeat(world, cli, no_changes):
    staged = volumes.orphan(world)
    with no_changes():
        assert cli.fix(*EVERYTHING, expect=0).steps == []
    run = cli.fix(staged.unused_disk, "--allow", "delete-orphan", expect=0).json["run"]
    count = len(world.cloud.disks())
    with no_changes():
        cli("undo", run, expect=4)
    assert cli("undo", run, "--yes", "-o", "json", expect=0).codes == ["undo"]
    with no_changes():
        assert "was restored" in cli("undo", run, "--yes", expect=0).text
    assert len(world.cloud.disks()) == count + 1


def test_an_orphan_whose_owner_nothing_proves(aws, cli, no_changes):
    disks.add_two_nodes(aws)
    disk, etcd = aws.cloud.add_disk({"CSIVolumeName": "pvc-gone"}), aws.cloud.add_disk()
    with no_changes():
        refused = cli.fix(disk, "--allow", "delete-orphan", expect=4)
        assert "tagged for no PV" in cli.fix(etcd, *EVERYTHING, expect=1).json["error"]["message"]
    assert "another cluster" in refused.findings[0]["summary"]
    cli.fix(disk, "--allow", "delete-orphan,unproven-owner", expect=0)
    assert disk not in aws.cloud.disks()


def test_undo_starts_a_stopped_vm_and_names_what_cannot_be_reversed(world, cli):
    staged = disks.unreachable_node(world)
    run = cli.fix(*staged.target, *EVERYTHING, expect=0).json["run"]
    undone = cli("undo", run, "--yes", expect=0)
    assert world.cloud.is_running(world.vm(OLD_NODE))
    assert "Cannot be undone: Force-deleted postgres-0" in undone.text
    assert "no safety snapshot" in cli("undo", "20200101T000000Z-0000", expect=1).text


def test_the_advised_command_ends_the_double_provisioning(aws, cli):
    volumes.double_provisioner(aws)
    (finding,) = cli.diagnose("pvc", CLAIM, expect=3).findings
    command = finding["advice"].splitlines()[-1]
    assert command.endswith("csi-provisioner=quay.io/k8scsi/csi-provisioner:v1.3.1")
    subprocess.run(shlex.split(command), env=cli.env, check=True)
    wait_until(lambda: "v1.3.0" not in str(drivers.driver_pods(aws)), "the new sidecar")
    cli.diagnose(expect=0)


def test_an_idle_disk_of_a_second_cluster_with_our_name_needs_unproven_owner(aws, cli):
    disks.running_database(aws)
    busy, idle = (aws.cloud.add_disk(aws.cloud.tags_for(f"pvc-green-{n}", "db/x")) for n in "01")
    aws.cloud.attach_directly(busy, aws.cloud.add_vm("green-node"))
    assert "unproven-owner" in cli.fix(idle, "--allow", "delete-orphan", expect=4).reasons
    cli.fix(idle, "--allow", "delete-orphan,unproven-owner", expect=0)
