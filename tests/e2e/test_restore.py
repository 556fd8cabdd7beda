"""Data comes back under a claim, and a pod runs on it."""

import shlex

import yaml

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import volumes
from runbooks.sandbox.incidents.disks import CLAIM, OLD_NODE, running_database
from runbooks.sandbox.wire import Fault
from tests.e2e.test_clean_up import released, unused
from tests.harness import EVERYTHING
from tests.roles import rules


def restore(cli, source, claim, *words, **more):
    return cli("restore", source, "--as", claim, "-n", "db", "-o", "json", "--yes", *words, **more)


def volume_of(world, claim):
    found = world.api.get("persistentvolumeclaims", f"db/{claim}")
    assert found["status"]["phase"] == "Bound"
    return world.api.get("persistentvolumes", found["spec"]["volumeName"])["spec"]


def run_a_pod_on(world, claim):
    """The real scheduler places it, by the PV's affinity."""
    world.add_statefulset(claim, OLD_NODE, {"persistentVolumeClaim": {"claimName": claim}})
    world.await_running(f"{claim}-0", OLD_NODE)
    disk = volume_of(world, claim)["csi"]["volumeHandle"]
    assert list(world.cloud.attach_states(disk)) == [world.vm(OLD_NODE)]
    return disk


def test_a_deleted_twin_comes_back_with_the_log_and_without(world, cli, sandbox, no_changes):
    source = lambda disk: {"csi": world.csi_source(disk)["csi"] | {"fsType": "xfs"}}  # noqa: E731
    live = running_database(world, world.add_volume(CLAIM, source))
    twins = [volumes.add_duplicate(world, live) for _ in range(2)]
    cli.fix(*EVERYTHING, expect=0)
    before = set(world.cloud.disks())
    with no_changes():
        assert "exists" in restore(cli, twins[0], CLAIM, expect=4).reasons
        assert "no namespace" in cli("restore", twins[0], "--as", "nowhere/x", expect=1).err
        shown = cli("restore", twins[0], "--as", "db/one", "--dry-run", expect=3)
        assert "kind: PersistentVolumeClaim" in shown.out and "fsType: xfs" in shown.out
        assert "duplicate disk" in shown.text
        with sandbox.limited_to(rules("read")) as env:
            lacking = restore(cli, twins[0], "one", "--dry-run", env=env, expect=4)
        assert "create leases" in lacking.reasons

    with sandbox.limited_to(rules("read", "repair")) as env:
        done = restore(cli, twins[0], "one", env=env, expect=0)
    assert done.codes == ["restore"] and "claimName: one" in str(done.json["notes"])
    cli.audit_log.unlink()
    restore(cli, twins[1], "two", expect=0)
    made = {run_a_pod_on(world, claim) for claim in ("one", "two")}
    assert made == set(world.cloud.disks()) - before and len(made) == 2
    spec = volume_of(world, "one")
    assert (spec["csi"]["fsType"], spec["persistentVolumeReclaimPolicy"]) == ("xfs", "Retain")
    assert f"topology.{world.cloud.driver}/zone" in yaml.safe_dump(spec["nodeAffinity"])
    with no_changes():
        assert restore(cli, twins[0], "one", expect=0).findings == []
        report = cli.diagnose(expect=0)
        assert report.findings == [] and "spare" not in str(report.json["notes"])
        assert {each["kind"] for each in unused(cli)} == {"snapshot"}


def test_undo_of_one_disk_of_the_last_run_leads_to_a_claim(world, cli):
    assert "no run on" in cli("undo", "last", expect=1).text
    staged = volumes.twins(world)
    other = volumes.add_duplicate(world, staged.volumes[0])
    run = cli.fix(*EVERYTHING, expect=0).json["run"]
    dry = cli.fix("--dry-run", expect=0).json["run"]
    assert cli("audit", "show", "last", "-o", "json", expect=0).json["run"] == dry
    assert "did not delete" in cli("undo", "last", "--only", staged.disk, expect=1).err
    before = set(world.cloud.disks())
    undone = cli("undo", "last", "--only", other, "--yes", "-o", "json", expect=0)
    assert run in undone.err and [each["volume"] for each in undone.findings] == [other]
    (back,) = set(world.cloud.disks()) - before
    (advice,) = (note for note in undone.json["notes"] if "volmedic restore" in note)
    cli(*shlex.split(advice.split("`")[1])[1:], "--yes", expect=0)
    assert run_a_pod_on(world, f"{CLAIM}-restored") == back
    assert cli.diagnose(expect=0).findings == []
    cli.audit_log.unlink()
    cli("undo", run, "--only", other, "--yes", expect=0)
    assert set(world.cloud.disks()) - before == {back}


def test_a_released_pv_an_orphan_and_anothers_snapshot(world, cli, no_changes):
    live = running_database(world)
    left = released(world, "left")
    (finding,) = cli.diagnose("pv", left.pv, expect=0).findings
    with no_changes():
        assert "Rule 17" in restore(cli, f"pv/{live.pv}", "thief", expect=4).reasons
        assert f"pv/{left.pv}" in restore(cli, left.disk, "thief", expect=4).reasons
    cli(*shlex.split(finding["advice"].splitlines()[-1])[1:], "--yes", expect=0)
    assert run_a_pod_on(world, "left") == left.disk

    orphan = world.cloud.add_disk(world.cloud.tags_for("pvc-gone", "db/gone"))
    restore(cli, orphan, "raw", "--volume-mode", "block", expect=0)
    spec = volume_of(world, "raw")
    assert spec["volumeMode"] == "Block" and "fsType" not in spec["csi"]

    lost = world.add_volume("lost")
    snapshot = world.cloud.add_snapshot(lost.disk)
    world.cloud.remove_disk(lost.disk)
    assert "has no snapshot" in restore(cli, lost.disk, "found", expect=1).err
    restore(cli, snapshot, "found", expect=0)
    assert run_a_pod_on(world, "found") != lost.disk


def test_what_cannot_be_a_source_or_a_claim_is_a_usage_error(offline):
    for words in (
        ("data-0", "--as", "x"),
        ("pv/x", "--as", "Not_A_Name"),
        ("pv/x", "--as", "a/x", "-n", "b"),
        ("pv/x", "--as", "x", "--fs-type", "xfs", "--volume-mode", "Block"),
        ("pv/x",),
    ):
        assert "Traceback" not in offline("restore", *words, expect=2).err


def test_a_second_restore_does_not_return_the_disk_that_was_written_to(world, cli, no_changes):
    snapshot = world.cloud.add_snapshot(running_database(world).disk)
    restore(cli, snapshot, "drill", expect=0)
    used = run_a_pod_on(world, "drill")
    pv = world.api.get("persistentvolumeclaims", "db/drill")["spec"]["volumeName"]
    world.api.delete("statefulsets", "db/drill")
    wait_until(
        lambda: (
            not (world.cloud.attach_states(used) or world.node_reports_attached(OLD_NODE, used))
        ),
        "the detach",
    )
    world.api.delete("persistentvolumeclaims", "db/drill")
    world.api.delete("persistentvolumes", pv)
    wait_until(lambda: not world.api.get("persistentvolumes", pv), "the PV to go")

    with no_changes():
        assert "may have changed" in restore(cli, snapshot, "drill", expect=4).text
        cli.audit_log.unlink()
        assert f"restore {used} --as" in restore(cli, snapshot, "drill", expect=4).text
    restore(cli, snapshot, "fresh", expect=0)
    assert volume_of(world, "fresh")["csi"]["volumeHandle"] != used


def test_a_restore_that_could_not_create_its_pv_continues_with_its_disk(world, cli, sandbox):
    snapshot = world.cloud.add_snapshot(running_database(world).disk)
    sandbox.wire.inject("create persistentvolumes", Fault.DENY)
    assert restore(cli, snapshot, "drill").code != 0
    sandbox.wire.hooks.clear()
    with_the_new_disk = set(world.cloud.disks())
    restore(cli, snapshot, "drill", expect=0)
    assert volume_of(world, "drill")["csi"]["volumeHandle"] in with_the_new_disk
    assert set(world.cloud.disks()) == with_the_new_disk


def test_a_restore_succeeds_although_its_last_read_of_the_claims_fails(aws, cli, sandbox):
    running_database(aws)
    pv = released(aws, "left").pv

    def fail_lists_after_the_claim_was_seen(call):
        names = [each.name for each in sandbox.wire.calls]
        if "create persistentvolumeclaims" not in names[:-1]:
            return None
        wait_until(
            lambda: aws.api.get("persistentvolumeclaims", "db/one")["status"]["phase"] == "Bound",
            "the claim's binding",
        )
        since_creation = names[names.index("create persistentvolumeclaims") :]
        was_seen = since_creation.count("list persistentvolumeclaims") > 1
        return Fault.FAIL if was_seen and call.name == "list persistentvolumeclaims" else None

    sandbox.wire.hooks.append(fail_lists_after_the_claim_was_seen)
    done = restore(cli, f"pv/{pv}", "one", "--timeout", "20s")
    assert done.findings[0]["resolved"] and "is Bound to the PV" in str(done.json["notes"])
    assert "persistentvolumeclaims" in str(done.json["unchecked"])
