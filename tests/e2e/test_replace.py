"""`restore --replace` and `fix --move-to-zone` end with the pod running on the right disk."""

import shlex

import pytest

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import lost_data
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, OLD_NODE, POD, running_database
from runbooks.sandbox.machines import disk_in
from runbooks.sandbox.provisioner import Provisioner
from runbooks.sandbox.replicated import add_budget, await_ready, make_unready, run_statefulset
from runbooks.sandbox.wire import Fault
from tests.e2e.test_clean_up import unused
from tests.roles import rules

REPLICA_CLAIM = "data-pg-1"
UNATTENDED = ("-n", "db", "-o", "json", "--yes", "--timeout", "90s")
ALLOWED = ("--allow", "replace-claim,evict")


class Copies:
    """Knows from which snapshot or disk each snapshot and disk was copied."""

    def __init__(self, world):
        self._sources = {}
        world.cloud.copy_listeners.append(self._record)

    def _record(self, source, target):
        self._sources[target.lower()] = source.lower()

    def leads_to(self, copy, original):
        copy = copy.lower()
        while copy and copy != original.lower():
            copy = self._sources.get(copy)
        return bool(copy)


def three_replicas(world, **spec):
    """A provisioner runs too, so a claim that misses its PV gets an empty disk."""
    world.add_node(OLD_NODE)
    volumes = run_statefulset(
        world, "pg", 3, pv={"persistentVolumeReclaimPolicy": "Delete"}, **spec
    )
    world.actors.append(Provisioner(world).tick)
    return volumes


def replace(cli, source, claim=REPLICA_CLAIM, *words, **more):
    return cli("restore", source, "--replace", claim, *UNATTENDED, *(words or ALLOWED), **more)


def move(cli, staged, *words, **more):
    words = words or ALLOWED
    return cli("fix", *staged.target, *staged.fix_options, *UNATTENDED, *words, **more)


def claim_of(world, name=REPLICA_CLAIM):
    return world.api.get("persistentvolumeclaims", f"db/{name}")


def pv_of(world, name=REPLICA_CLAIM):
    return world.api.get("persistentvolumes", claim_of(world, name)["spec"]["volumeName"])


def disk_of(world, name=REPLICA_CLAIM):
    return disk_in(pv_of(world, name)["spec"])


def assert_runs_on_its_claim(world, pod="pg-1", claim=REPLICA_CLAIM):
    """There is no waiting here, because the command must not end before this is true."""
    running = world.pod(pod)
    assert running["status"]["phase"] == "Running"
    assert (disk_of(world, claim), world.vm(running["spec"]["nodeName"])) in world.cloud.mounted


def assert_is_kept(world, volume):
    pv = world.api.get("persistentvolumes", volume.pv)
    assert pv["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert volume.disk in world.cloud.disks()


def uids(world, *pods):
    return [world.pod(each)["metadata"]["uid"] for each in pods]


def printed_command(result, word):
    (note,) = (each for each in result.json["notes"] if word in each)
    return shlex.split(note.split("`")[1])[1:]


def test_one_replica_gets_a_snapshots_data_and_undo_swaps_back(world, cli, sandbox, no_changes):
    copies, (_, old, _) = Copies(world), three_replicas(world)
    snapshot, others = world.cloud.add_snapshot(old.disk), uids(world, "pg-0", "pg-2")
    owner = world.api.create("configmaps", f"db/owner-of-{old.pv}")["metadata"]
    metadata = {
        "labels": {"team": "payments"},
        "annotations": {"backup.example/schedule": "daily"},
        "ownerReferences": [
            {"apiVersion": "v1", "kind": "ConfigMap", "name": owner["name"], "uid": owner["uid"]}
        ],
    }
    world.api.patch("persistentvolumeclaims", f"db/{REPLICA_CLAIM}", metadata=metadata)
    with no_changes():
        assert "ago" in str(replace(cli, snapshot, REPLICA_CLAIM, "--dry-run", expect=3).findings)
        for one_permission in ("evict", "replace-claim"):
            replace(cli, snapshot, REPLICA_CLAIM, "--allow", one_permission, expect=4)

    with sandbox.limited_to(rules("read", "repair")) as env:
        done = replace(cli, snapshot, env=env, expect=0)

    assert_runs_on_its_claim(world)
    new_disk, kept = disk_of(world), claim_of(world)["metadata"]
    assert copies.leads_to(new_disk, snapshot)
    assert done.steps[0]["action"] == "retain-pv" and old.disk in str(done.json["notes"])
    assert kept["labels"]["team"] == "payments" and "backup.example/schedule" in kept["annotations"]
    assert kept["ownerReferences"] == metadata["ownerReferences"]
    assert_is_kept(world, old)
    with no_changes():
        assert replace(cli, snapshot, expect=0).findings == []
        assert [each["cause"] for each in cli.diagnose(expect=0).findings] == ["replaced"]

    cli("undo", "last", "--yes", *ALLOWED, expect=0)

    assert_runs_on_its_claim(world)
    assert disk_of(world) == old.disk and new_disk in world.cloud.disks()
    assert uids(world, "pg-0", "pg-2") == others
    assert world.api.get("statefulsets", "db/pg")["metadata"]["generation"] == 1
    with no_changes():
        assert "nothing left to undo" in cli("undo", done.json["run"], "--yes", expect=0).text


@pytest.mark.parametrize("occasion", ["whenScaled", "whenDeleted"])
def test_a_statefulset_that_deletes_its_claims_loses_no_disk(aws, cli, occasion):
    volumes = three_replicas(aws, persistentVolumeClaimRetentionPolicy={occasion: "Delete"})
    owners = lambda: claim_of(aws)["metadata"].get("ownerReferences", [])  # noqa: E731
    wait_until(lambda: owners() or occasion == "whenScaled", "the claim's owner")
    owners_before = owners()

    replace(cli, aws.cloud.add_snapshot(volumes[1].disk), expect=0)

    assert_runs_on_its_claim(aws)
    assert_is_kept(aws, volumes[1])
    assert owners() == owners_before
    assert {each.disk for each in volumes} < set(aws.cloud.disks())


def test_a_block_volume_stays_a_block_volume_with_its_encryption_key(world, cli):
    world.add_node(OLD_NODE)
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "",
        "volumeMode": "Block",
        "resources": {"requests": {"storage": "100Gi"}},
    }
    claim = world.api.create("persistentvolumeclaims", f"db/{CLAIM}", spec=spec)
    old = world.provision(claim, volumeMode="Block")
    world.add_statefulset("postgres", OLD_NODE, old.mount)
    world.await_running(POD, OLD_NODE)
    world.cloud.add_snapshot(old.disk)

    replace(cli, f"pvc/{CLAIM}", CLAIM, expect=0)

    assert_runs_on_its_claim(world, POD, CLAIM)
    pv = pv_of(world, CLAIM)["spec"]
    assert pv["volumeMode"] == "Block" and "fsType" not in pv["csi"]
    before, after = (world.cloud.describe(each) for each in (old.disk, disk_of(world, CLAIM)))
    assert after.pop("tags") != before.pop("tags")
    assert after == before and "/sandbox" in str(after)  # The key's name ends like this.


def test_a_hands_off_claim_is_neither_replaced_nor_moved(aws, cli, no_changes):
    staged = lost_data.lost_zone(aws)
    snapshot = aws.cloud.add_snapshot(staged.disk)
    hands_off = {"annotations": {"volmedic-hands-off": "legal hold"}}
    aws.api.patch("persistentvolumeclaims", f"db/{CLAIM}", metadata=hands_off)
    with no_changes():
        assert "hands-off" in move(cli, staged, expect=4).reasons
        in_other_zone = (*ALLOWED, "--zone", aws.cloud.zones[1])
        assert "hands-off" in replace(cli, snapshot, CLAIM, *in_other_zone, expect=4).reasons


def test_a_replacement_that_would_break_a_budget_changes_nothing(aws, cli, no_changes):
    _, old, _ = three_replicas(aws)
    add_budget(aws, "pg", minAvailable=3)
    snapshot = aws.cloud.add_snapshot(old.disk)
    with no_changes(but=["leases"]):
        assert "db/pg" in replace(cli, snapshot, expect=4).reasons


def test_forbid_stops_a_replacement(aws, cli, no_changes):
    snapshot = aws.cloud.add_snapshot(running_database(aws).disk)
    with no_changes():
        refused = replace(
            cli, snapshot, CLAIM, "--allow", "evict", "--forbid", "replace-claim", expect=4
        )
    assert "replace-claim" in refused.reasons


@pytest.mark.parametrize(
    "denied_call",
    [
        "create persistentvolumes",
        "delete persistentvolumeclaims",
        "create pods/eviction",
        "patch persistentvolumeclaims",
    ],
)
def test_the_same_command_finishes_a_replacement_that_failed(aws, cli, sandbox, denied_call):
    copies, (_, old, _) = Copies(aws), three_replicas(aws)
    snapshot, disks_before = aws.cloud.add_snapshot(old.disk), set(aws.cloud.disks())
    sandbox.wire.inject(denied_call, Fault.DENY)
    failed = replace(cli, snapshot)
    assert failed.code != 0 and "has created" in str(failed.json["notes"])
    sandbox.wire.hooks.clear()

    replace(cli, snapshot, expect=0)

    assert_runs_on_its_claim(aws)
    assert set(aws.cloud.disks()) - disks_before == {disk_of(aws)}
    assert copies.leads_to(disk_of(aws), snapshot)
    assert_is_kept(aws, old)


def test_undo_cancels_a_replacement_that_did_not_delete_the_claim(aws, cli, sandbox):
    _, old, _ = three_replicas(aws)
    sandbox.wire.inject("delete persistentvolumeclaims", Fault.DENY)
    snapshot = aws.cloud.add_snapshot(old.disk)
    assert replace(cli, snapshot).code != 0
    assert "available" in {each["kind"] for each in unused(cli)}

    cli("undo", "last", "--yes", expect=0)

    phases = lambda: {each["status"]["phase"] for each in aws.api.all("persistentvolumes")}  # noqa: E731
    wait_until(lambda: phases() == {"Bound", "Released"}, "the reservation to end")
    assert disk_of(aws) == old.disk
    sandbox.wire.hooks.clear()
    replace(cli, snapshot, expect=0)


def test_a_saved_plan_replaces_only_the_claim_that_it_was_made_for(aws, cli, no_changes):
    _, old, _ = three_replicas(aws)
    first, second = (aws.cloud.add_snapshot(old.disk) for _ in range(2))
    with no_changes():
        for snapshot in (first, second):
            words = ("--replace", REPLICA_CLAIM, "-n", "db", "--save-plan", f"{snapshot}.json")
            cli("restore", snapshot, *words, expect=3)
        cli("apply", f"{first}.json", "--yes", expect=4)

    cli("apply", f"{first}.json", "--yes", *ALLOWED, expect=0)

    assert_runs_on_its_claim(aws)
    assert disk_of(aws) != old.disk
    await_ready(aws, "pg", 3)
    with no_changes():
        cli("apply", f"{second}.json", "--yes", *ALLOWED, expect=4)


def test_a_claim_moves_out_of_a_lost_zone_as_the_diagnosis_suggests(world, cli, no_changes):
    copies, staged = Copies(world), lost_data.lost_zone(world)
    (finding,) = cli.diagnose(*staged.target).findings
    assert f"--move-to-zone {world.cloud.zones[1]}" in finding["advice"]
    with no_changes():
        move(cli, staged, "--dry-run", expect=3)
        move(cli, staged, "--allow", "evict", expect=4)

    done = move(cli, staged, expect=0)

    assert done.codes == ["move-to-zone"] and world.runs_on(POD, NEW_NODE)
    assert_runs_on_its_claim(world, POD, CLAIM)
    assert copies.leads_to(disk_of(world, CLAIM), staged.disk)
    assert_is_kept(world, staged.volumes[0])
    with no_changes():
        assert move(cli, staged, expect=0).findings == []
        assert "could not run" in cli("undo", "last", "--yes", *ALLOWED, expect=4).text


def test_a_move_is_refused_while_something_can_write_to_the_disk(world, cli, no_changes):
    running_database(world)
    world.add_node("node-c", world.cloud.zones[1])
    world.schedule_to("node-c")
    words = ("fix", "pvc", CLAIM, "--move-to-zone", world.cloud.zones[1], *UNATTENDED, *ALLOWED)
    with no_changes():
        assert "can write" in cli(*words, expect=4).reasons
    world.make_unreachable(OLD_NODE)
    with no_changes():
        assert cli(*words, expect=4).reasons

    world.cloud.set_running(world.vm(OLD_NODE), False)
    cli(*words, expect=0)

    assert world.runs_on(POD, "node-c")


def test_a_move_is_refused_to_a_zone_where_the_pod_could_not_run(aws, cli, no_changes):
    staged = lost_data.lost_zone(aws)
    taint = {"key": "gpu", "effect": "NoSchedule"}
    aws.api.patch("nodes", NEW_NODE, spec={"taints": [taint]})
    with no_changes():
        assert "could not run" in move(cli, staged, expect=4).reasons
        for zone in ("eu-west-1c", "us-east-2a"):
            cli("fix", "pvc", CLAIM, "--move-to-zone", zone, *UNATTENDED, *ALLOWED, expect=4)


def test_an_outage_that_prevents_the_snapshot_offers_an_older_one(aws, cli):
    copies, staged = Copies(aws), lost_data.lost_zone(aws)
    snapshot = aws.cloud.add_snapshot(staged.disk)
    aws.cloud.age_snapshots(5 * 3600)
    aws.cloud.disk_faults[staged.disk].snapshot_fails = True

    failed = move(cli, staged, expect=5)

    assert disk_of(aws, CLAIM) == staged.disk and "5h" in str(failed.json["notes"])
    cli(*printed_command(failed, "If you accept"), "--yes", *ALLOWED, expect=0)
    assert aws.runs_on(POD, NEW_NODE) and copies.leads_to(disk_of(aws, CLAIM), snapshot)


def test_a_zone_that_does_not_answer_offers_an_older_snapshot(aws, cli):
    staged = lost_data.lost_zone(aws)
    snapshot = aws.cloud.add_snapshot(staged.disk)
    aws.cloud.disrupted_zones.add(aws.cloud.zones[0])

    failed = move(cli, staged, *ALLOWED, "--timeout", "15s")

    assert failed.code in (4, 5) and snapshot in printed_command(failed, "If you accept")
    assert disk_of(aws, CLAIM) == staged.disk


def test_a_claim_that_could_not_be_created_again_is_not_deleted(aws, cli, sandbox, no_changes):
    snapshot = aws.cloud.add_snapshot(running_database(aws).disk)
    without_create = [r for r in rules("read", "repair") if r["verbs"] != ["create"]]
    with sandbox.limited_to(without_create) as env, no_changes():
        assert (
            "create persistentvolumeclaims" in replace(cli, snapshot, CLAIM, env=env, expect=4).err
        )
    limit = {"type": "PersistentVolumeClaim", "max": {"storage": "50Gi"}}
    aws.api.create("limitranges", "db/small", spec={"limits": [limit]})
    try:
        with no_changes():
            assert "50Gi" in replace(cli, snapshot, CLAIM, expect=4).text
    finally:
        aws.api.delete("limitranges", "db/small")


def test_a_secret_annotation_is_kept_but_never_shown_and_a_crash_is_no_success(aws, cli):
    other, _, _ = three_replicas(aws)
    secret = {"backup/password": "hunter2"}
    aws.api.patch("persistentvolumeclaims", f"db/{REPLICA_CLAIM}", metadata={"annotations": secret})
    snapshot = aws.cloud.add_snapshot(other.disk)
    planned = replace(cli, snapshot, REPLICA_CLAIM, "--dry-run", expect=3).text
    assert "from another claim, db/data-pg-0" in planned and "backup/password" in planned

    done = replace(cli, snapshot, expect=0).text

    assert "hunter2" not in planned + done + cli.audit_log.read_text()
    assert secret.items() <= claim_of(aws)["metadata"]["annotations"].items()
    make_unready(aws, "pg-1")
    assert "keeps crashing" in replace(cli, snapshot, expect=5).reasons


def test_a_pods_claims_move_together_or_not_at_all(aws, cli, no_changes):
    staged = lost_data.lost_zone(aws, [CLAIM, "wal"])
    data, wal = staged.volumes

    def set_hands_off(value):
        labels = {"labels": {"volmedic-hands-off": value}}
        aws.api.patch("persistentvolumeclaims", "db/wal", metadata=labels)

    set_hands_off("true")
    with no_changes():
        move(cli, staged, expect=4)
    set_hands_off(None)
    aws.cloud.disk_faults[wal.disk].snapshot_fails = True
    move(cli, staged, expect=5)
    assert disk_of(aws, CLAIM) == data.disk

    aws.cloud.disk_faults[wal.disk].snapshot_fails = False
    move(cli, staged, expect=0)
    assert aws.runs_on(POD, NEW_NODE)


def test_older_snapshots_take_two_claims_out_of_a_lost_zone_in_turn(aws, cli):
    staged = lost_data.lost_zone(aws, [CLAIM, "wal"])
    in_other_zone = (*ALLOWED, "--zone", aws.cloud.zones[1])
    first, second = (
        replace(cli, aws.cloud.add_snapshot(each.disk), each.claim, *in_other_zone, expect=0)
        for each in staged.volumes
    )
    assert "cannot start until db/wal" in first.text and "cannot start" not in second.text
    assert aws.runs_on(POD, NEW_NODE)


def test_a_repeated_move_of_a_claim_with_no_pod_takes_a_new_snapshot(aws, cli, sandbox):
    staged, copies = lost_data.lost_zone(aws), Copies(aws)
    aws.api.delete("statefulsets", "db/postgres")
    wait_until(lambda: not aws.pod(POD), "the pod to go")
    sandbox.wire.inject("delete persistentvolumeclaims", Fault.DENY, times=1)
    move(cli, staged, expect=5)
    (outdated,) = aws.cloud.snapshots_of(staged.disk)

    move(cli, staged, expect=0)

    new_disk = disk_of(aws, CLAIM)
    assert copies.leads_to(new_disk, staged.disk) and not copies.leads_to(new_disk, outdated)
