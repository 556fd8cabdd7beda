"""Each job runs under its own role, and is denied the writes of the other jobs."""

from runbooks.sandbox import iam
from runbooks.sandbox.incidents import disks, lost_data, outages, volumes
from runbooks.sandbox.wire import Fault
from tests.e2e.scratch_world import SELFTEST, not_passed, prepare
from tests.harness import EVERYTHING
from tests.roles import limit_cloud_to, with_roles


def test_the_read_roles_diagnose_and_cannot_repair(world, cli, sandbox, no_changes):
    staged = disks.dead_node(world)
    with with_roles(sandbox, "read") as env, no_changes():
        for target in (staged.target, []):
            assert cli.diagnose(*target, env=env, expect=3).json["unchecked"] == []
        cli("unused", env=env, expect=0)
        report = cli("doctor", env=env, expect=4).text
    assert "delete pods" in report and "volmedic-repair" in report and "volmedic-clean-up" in report
    assert "list pods" not in report and "volmedic-read" not in report


def test_the_repair_roles_free_a_disk_and_cannot_delete_one(world, cli, sandbox):
    staged = disks.unreachable_node(world)
    duplicate = volumes.add_duplicate(world, staged.volumes[0])
    with with_roles(sandbox, "repair") as env:
        stuck_disk_only = ("--playbook", "stuck-disk", *EVERYTHING)
        run = cli.fix(*staged.target, *stuck_disk_only, env=env, expect=0).json
        assert run["unchecked"] == [] and "No Kubernetes Event" not in str(run["notes"])
        cli("undo", run["run"], "--yes", env=env, expect=0)
        assert cli.fix(duplicate, *EVERYTHING, env=env).status("delete-volume") == "failed"
    with with_roles(sandbox, "repair", "clean-up") as env:
        cli("doctor", env=env, expect=0)
    assert duplicate in world.cloud.disks()


def test_the_repair_roles_move_a_claim(world, cli, sandbox):
    staged = lost_data.lost_zone(world)
    with with_roles(sandbox, "repair") as env:
        cli.fix(*staged.target, *staged.fix_options, "--dry-run", env=env, expect=3)
        cli.fix(*staged.target, *staged.fix_options, *EVERYTHING, env=env, expect=0)


def test_the_clean_up_roles_delete_a_duplicate_and_cannot_detach(world, cli, sandbox):
    staged = disks.dangling(world)
    duplicate = volumes.add_duplicate(world, staged.volumes[0])
    attached_to = world.cloud.attach_states(staged.disk)
    with with_roles(sandbox, "clean-up") as env:
        assert cli.fix("--playbook", "stuck-disk", env=env).status("detach") == "failed"
        assert world.cloud.attach_states(staged.disk) == attached_to
        limit_cloud_to(world, "clean-up", "repair")
        cli.fix("--playbook", "stuck-disk", expect=0)
        limit_cloud_to(world, "clean-up")
        run = cli.fix(*EVERYTHING, env=env, expect=0).json["run"]
        cli("undo", run, "--yes", env=env, expect=5)
        cli.fix("--keep-snapshots", "0s", "--allow", "delete-snapshot", env=env, expect=0)
    assert duplicate not in world.cloud.disks() and not world.cloud.snapshots_of(duplicate)


def test_the_selftest_roles_pass_every_check_that_writes_and_cannot_stop_a_vm(world, cli, sandbox):
    prepare(world)
    with with_roles(sandbox, "selftest") as env:
        result = cli(*SELFTEST, env=env, expect=4)
    denied = set(not_passed(result)) - {"terminate-instance"}
    assert denied == {"evict", "stop-instance", "start-instance"}
    assert result.json["left_behind"] == []


def remove_cluster_tag(aws, disk):
    aws.cloud.volume(disk).ec2_backend.delete_tags([disk], {"kubernetes.io/cluster/sandbox": None})


def test_the_iam_policies_allow_no_write_to_another_clusters_resources(aws, cli):
    orphan = volumes.orphan(aws).unused_disk
    limit_cloud_to(aws, "clean-up", "repair")
    words = (orphan, "--dry-run", *EVERYTHING)
    cli.fix(*words, expect=3)
    remove_cluster_tag(aws, orphan)
    reasons = cli.fix(*words, expect=4).reasons
    assert "ec2:DeleteVolume" in reasons and "cluster's tag" in reasons


def test_a_disk_that_the_role_may_not_delete_does_not_fill_every_batch(aws, cli):
    denied, *others = sorted(outages.backlog(aws, duplicates=3, orphans=0).unused_disks)
    remove_cluster_tag(aws, denied)
    limit_cloud_to(aws, "clean-up")
    for _ in others:
        cli.fix("--batch", "1", "--allow", "delete-volume", expect=0)
    assert set(others).isdisjoint(aws.cloud.disks())

    failed = cli.fix("--batch", "1", "--allow", "delete-volume", expect=5)
    assert "cluster's tag" in failed.reasons and "may still take effect" not in failed.out


def test_a_plan_saved_with_the_read_role_has_no_refused_disk_in_its_batch(aws, cli):
    unproven, owned = sorted(outages.backlog(aws, duplicates=0, orphans=2).unused_disks)
    remove_cluster_tag(aws, unproven)
    limit_cloud_to(aws, "read")
    consent = ("--allow", "delete-orphan")
    cli.fix(unproven, owned, "--batch", "1", *consent, "--save-plan", "plan.json", expect=4)
    limit_cloud_to(aws, "clean-up")
    cli("apply", "plan.json", "--yes", *consent, expect=0)
    assert {unproven, owned} & set(aws.cloud.disks()) == {unproven}


def test_the_iam_policies_allow_only_the_tags_that_volmedic_writes(aws, cli, sandbox):
    orphan = volumes.orphan(aws).unused_disk
    limit_cloud_to(aws, "clean-up", "repair", "selftest")
    tags = aws.cloud.describe(orphan)["tags"]
    for key in ("kubernetes.io/cluster/another", "backup-schedule"):
        request = {"Action": "CreateTags", "ResourceId.1": orphan, "Tag.1.Key": key}
        assert not iam.allows(aws.cloud.policy, request, lambda _: tags)

    with with_roles(sandbox, "repair") as env:
        words = ("restore", orphan, "--as", "back", "-n", "db", "--yes", "-o", "json")
        assert cli(*words, env=env, expect=0).status("tag-volume") == "done"


def test_the_clean_up_roles_reuse_a_safety_snapshot(world, cli, sandbox):
    duplicate = volumes.twins(world).unused_disk
    with with_roles(sandbox, "clean-up") as env:
        for call in ("DeleteVolume", "disks/delete"):
            sandbox.wire.inject(call, Fault.DENY, times=1)
        assert "volmedic undo" not in cli.fix(*EVERYTHING, env=env, expect=5).text
        assert "volmedic undo" in cli.fix(*EVERYTHING, env=env, expect=0).text
    assert len(world.cloud.snapshots_of(duplicate)) == 1


def test_a_dry_run_of_a_deletion_needs_the_right_to_the_encryption_set(azure, cli):
    volumes.twins(azure)
    azure.cloud.permissions[0]["notActions"].append("Microsoft.Compute/diskEncryptionSets/*")
    assert "diskEncryptionSets/read" in cli.fix("--dry-run", expect=4).reasons


def test_doctor_names_the_wrong_account_and_a_missing_cloud_right(aws, cli, sandbox):
    disks.running_database(aws)
    assert "another account" in cli("doctor", env={"AWS_ACCESS_KEY_ID": "other"}, expect=1).text
    sandbox.wire.inject("StopInstances", Fault.DENY)
    checks = cli("doctor", "-o", "json", expect=4).json["checks"]
    assert [check["fix"] for check in checks if not check["ok"]] == [
        "Grant ec2:StopInstances, as the role volmedic-repair does on resources that have the "
        "cluster's tag."
    ]


def test_doctor_with_no_cluster(offline):
    said = offline("doctor", expect=1).text
    assert said.startswith("Not ready") and "no kubeconfig" in said
