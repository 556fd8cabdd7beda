"""Each incident, on the real controller manager, through the real command."""

import pytest

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import INCIDENTS, disks
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, OLD_NODE, POD
from tests.harness import EVERYTHING, NOW

REPAIRS = {
    "stuck_detaching": "force-detach",
    "dangling": "detach",
    "foreign_vm": "detach",
    "unreachable_node": "stop-instance",
    "dead_node": "release-disks",
    "spot_node_gone": "remove-attachment",
    "pv_gone": "remove-finalizer",
    "stuck_attaching": "detach",
    "phantom": "delete-pod",
}


def assert_served(world, staged):
    for volume, node in zip(staged.volumes, staged.expected_node_by_pod.values(), strict=False):
        assert world.cloud.attach_states(volume.disk) == {world.vm(node): "attached"}
    for pod, node in staged.expected_node_by_pod.items():
        world.await_running(pod, node)


@pytest.mark.parametrize("name", REPAIRS)
def test_an_incident_is_diagnosed_and_repaired(world, cli, no_changes, name):
    incident = INCIDENTS[name.replace("_", "-")]
    staged = incident.stage(world)
    with no_changes():
        assert set(cli.diagnose(*staged.target, expect=3).codes) == {incident.code}

    fixed = cli.fix(*staged.target, "--allow", ",".join(incident.allow), expect=0)

    assert fixed.status(REPAIRS[name]) == "done"
    assert all(finding["resolved"] for finding in fixed.findings)
    assert_served(world, staged)
    assert world.attachments(OLD_NODE) == [] or name == "phantom"


@pytest.mark.parametrize(
    ("stage", "permission"),
    [(disks.foreign_vm, "unfenced"), (disks.dead_node, "evict"), (disks.phantom, "evict")],
)
def test_nothing_starts_without_its_permission(aws, cli, no_changes, stage, permission):
    staged = stage(aws)
    with no_changes():
        refused = cli.fix(*staged.target, "--allow", "force-detach", expect=4)
    assert f"--yes --allow force-detach,{permission}" in refused.reasons


def test_a_running_unreachable_vm_is_not_evicted_unless_it_may_be_stopped(aws, cli, no_changes):
    staged = disks.unreachable_node(aws)
    with no_changes():
        assert (
            cli.fix(*staged.target, "--allow", "evict", expect=4).status("stop-instance")
            == "refused"
        )
        # In a network split every node looks dead.
        assert f"volmedic fix pvc {CLAIM} -n db" in cli.fix(*EVERYTHING, expect=4).reasons


def test_unfenced_goes_on_without_stopping_the_vm(aws, cli):
    staged = disks.unreachable_node(aws)
    fixed = cli.fix(
        *staged.target, "--allow", "evict,unfenced,force-detach", "--grace", "1s", expect=0
    )
    assert "stop-instance" not in [step["action"] for step in fixed.steps]
    assert aws.cloud.is_running(aws.vm(OLD_NODE))
    assert aws.cloud.harm  # which is just what `unfenced` warns of
    aws.cloud.harm.clear()


def test_a_busy_attachment_needs_unfenced(aws, cli, no_changes):
    staged = disks.stuck_detaching(aws)
    aws.cloud.set_state(staged.disk, "busy")
    with no_changes():
        assert "busy" in cli.fix(*staged.target, "--allow", "force-detach", expect=4).reasons
    cli.fix(*staged.target, "--allow", "force-detach,unfenced", expect=0)


def test_the_fallback_needs_its_permission_only_when_reached(aws, cli, cloud_writes):
    staged = disks.stuck_detaching(aws)
    refused = cli.fix(*staged.target, expect=4)
    assert (refused.status("detach"), refused.status("force-detach")) == ("done", "refused")
    assert [(c.detail["InstanceId"], c.detail.get("Force")) for c in cloud_writes()] == [
        (aws.vm(OLD_NODE), None)
    ]


@pytest.mark.parametrize("name", ["in_use_elsewhere", "unmount_stuck", "unexplained"])
def test_advice_only_whatever_the_flags(world, cli, no_changes, name):
    staged = getattr(disks, name)(world)
    with no_changes():
        result = cli.fix(*staged.target, *EVERYTHING, expect=3)
    assert result.codes == ["attach-failed" if name == "unexplained" else name.replace("_", "-")]
    assert result.findings[0]["advice"] and result.findings[0]["evidence"] and not result.steps


def test_a_phantom_under_a_bare_pod_is_left_to_its_owner(aws, cli, no_changes):
    disks.add_two_nodes(aws)
    volume = aws.add_volume(CLAIM)
    aws.add_pod(POD, OLD_NODE, volume.mount)
    aws.await_running(POD, OLD_NODE)
    aws.cloud.detach_directly(volume.disk, aws.vm(OLD_NODE))
    with no_changes():
        result = cli.fix("pod", POD, *EVERYTHING, expect=3)
    assert "no controller" in result.findings[0]["advice"]


def test_a_dead_node_whose_vm_is_gone(world, cli):
    staged = disks.unreachable_node(world)
    world.cloud.destroy(world.vm(OLD_NODE))
    cli.fix("node", OLD_NODE, "--allow", "evict", expect=0)
    assert_served(world, staged)


def test_a_silent_node_whose_disk_has_left_needs_no_permission(aws, cli):
    staged = disks.unreachable_node(aws)
    aws.delete_pod(POD, force=True)
    aws.cloud.detach_directly(staged.disk, aws.vm(OLD_NODE))
    aws.await_waiting(POD, NEW_NODE)
    assert cli.fix(*staged.target, expect=0).codes == ["stale-attachment"]
    assert aws.cloud.is_running(aws.vm(OLD_NODE))
    assert_served(aws, staged)


def test_a_second_fix_changes_nothing_and_other_claims_are_left_alone(aws, cli, no_changes):
    staged = disks.dangling(aws)
    other = aws.add_volume("other")
    aws.cloud.attach_directly(other.disk, aws.vm(OLD_NODE))
    cli.fix(*staged.target, expect=0)
    with no_changes():
        assert cli.fix(*staged.target, expect=0).findings == []
    assert aws.cloud.attach_states(other.disk) == {aws.vm(OLD_NODE): "attached"}


def test_thirty_volumes_of_a_vanished_spot_node(aws, cli):
    staged = disks.stage_deleted_node(aws, 30)
    assert len(cli.fix("node", OLD_NODE, expect=0).findings) == 30
    assert_served(aws, staged)


def test_a_disk_that_no_pv_names_stays_on_its_node(world, cli):
    disks.dead_node(world)
    etcd = world.cloud.add_disk({"k8s.io/etcd/main": "a"})
    world.cloud.attach_directly(etcd, world.vm(OLD_NODE))
    cli.fix("node", OLD_NODE, *EVERYTHING, expect=0)
    assert world.cloud.attach_states(etcd) == {world.vm(OLD_NODE): "attached"}


def test_a_lost_pv_whose_disk_may_still_be_attached_keeps_its_finalizer(world, cli, no_changes):
    disks.pv_gone(world)
    world.cloud.attach_directly(world.cloud.add_disk(), world.vm(OLD_NODE))
    with no_changes():
        assert "Rule 5" in cli.fix("node", OLD_NODE, *EVERYTHING, expect=4).reasons


def test_another_accounts_credentials_remove_nothing(aws, cli, no_changes):
    disks.spot_node_gone(aws)
    with no_changes():
        result = cli.fix(
            "node", OLD_NODE, *EVERYTHING, env={"AWS_ACCESS_KEY_ID": "other"}, expect=3
        )
    assert "another account or region" in result.json["unchecked"][0]["reason"]
    assert len(aws.attachments(OLD_NODE)) == 3


@pytest.mark.parametrize("spelling", ["aws://eu-west-1a/{}", "aws:///{}", "{}"])
def test_a_migrated_volume_in_each_spelling(aws, cli, spelling):
    volume = aws.add_volume(
        CLAIM, lambda disk: {"awsElasticBlockStore": {"volumeID": spelling.format(disk)}}
    )
    disks.running_database(aws, volume)
    aws.cloud.disk_faults[volume.disk].needs_force = True
    staged = disks.stage_stuck_move(aws, volume)
    cli.fix("pv", volume.pv, "--allow", "force-detach", expect=0)
    assert_served(aws, staged)


def test_an_inline_volume(world, cli):
    disks.add_two_nodes(world)
    disk = world.cloud.add_disk()
    world.cloud.attach_directly(disk, world.vm(OLD_NODE))
    world.add_pod(POD, NEW_NODE, world.cloud.in_tree_source(disk))
    world.await_error(NEW_NODE, "attachError")
    assert cli.fix(f"po/{POD}", expect=0).findings[0]["pv"] is None
    world.await_running(POD, NEW_NODE)


def test_a_generic_ephemeral_volume(aws, cli):
    disks.add_two_nodes(aws)
    template = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    pod = aws.add_pod(POD, NEW_NODE, {"ephemeral": {"volumeClaimTemplate": {"spec": template}}})
    owner = {"apiVersion": "v1", "kind": "Pod", "name": POD, "uid": pod["metadata"]["uid"]}
    with aws.pause_lock:
        volume = aws.add_volume(
            f"{POD}-data0", metadata={"ownerReferences": [owner | {"controller": True}]}
        )
        aws.cloud.attach_directly(volume.disk, aws.vm(OLD_NODE))
    aws.await_bound()
    aws.api.patch("pods", f"db/{POD}", metadata={"labels": {"look": "again"}})
    aws.await_error(NEW_NODE, "attachError")
    assert cli.fix("pod", POD, expect=0).findings[0]["pvc"] == f"db/{POD}-data0"
    aws.await_running(POD, NEW_NODE)


def test_every_form_of_target_finds_the_same_incident(aws, cli):
    staged = disks.dangling(aws)
    forms = [
        [f"PersistentVolumeClaims/{CLAIM}"],
        ["pvc", f"db/{CLAIM}"],
        ["pv", staged.volumes[0].pv],
        ["no", OLD_NODE],
        [staged.disk],
        ["-n", "db"],
        [],
    ]
    for form in forms:
        assert [f["volume"] for f in cli.diagnose(*form, expect=3).findings] == [staged.disk]
    assert cli.diagnose("-n", "default", expect=0).findings == []


def test_a_young_operation_is_in_progress_and_fix_waits_it_out(aws, cli, cloud_writes):
    volume = disks.running_database(aws)
    aws.cloud.disk_faults[volume.disk].detach_seconds = 5
    staged = disks.stage_stuck_move(aws, volume)
    young = cli("diagnose", *staged.target, "-o", "json", expect=0)
    assert [(f["severity"], f["summary"][:11]) for f in young.findings] == [("info", "In progress")]
    cli("fix", *staged.target, "--yes", expect=0)
    assert cloud_writes() == []
    wait_until(lambda: aws.runs_on(POD, NEW_NODE), "the pod")


def test_a_young_operation_that_turns_out_stuck_is_repaired(aws, cli):
    staged = disks.stuck_detaching(aws)
    fixed = cli.fix(*staged.target, "--stuck-after", "4s", "--allow", "force-detach", expect=0)
    assert fixed.status("force-detach") == "done"


def test_too_many_volumes_for_an_unattended_run(aws, cli, no_changes):
    disks.spot_node_gone(aws)
    with no_changes():
        assert "3 volumes" in cli.fix("--max-volumes", "2", expect=4).json["error"]["message"]
    cli("fix", *NOW, "--yes", "--max-volumes", "3", expect=0)
