"""The command, on clouds with second regions, hidden instances, outages and locks."""

import re

from runbooks.sandbox.incidents import disks, volumes
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, OLD_NODE, POD
from runbooks.sandbox.wire import Fault
from tests.harness import EVERYTHING

FAR = "node-far"
FAR_REGION = "us-east-2"


def unchecked(result):
    return " ".join(each["reason"] for each in result.json["unchecked"])


def run_far_away(world):
    """Two nodes at home, and a third elsewhere with a pod and its disk."""
    disks.add_two_nodes(world)
    world.add_node(FAR, world.cloud.far_zone)
    world.cloud.disk_zone = world.cloud.far_zone
    volume = world.add_volume("far")
    world.cloud.disk_zone = world.cloud.zones[0]
    world.add_pod("far", FAR, volume.mount)
    world.await_running("far", FAR)
    return volume


def deny_in(sandbox, region, name):
    sandbox.wire.hooks.append(
        lambda call: (
            Fault.DENY if (call.name, call.detail.get("region")) == (name, region) else None
        )
    )


def test_a_disk_in_a_second_region_is_not_gone(world, cli):
    run_far_away(world)
    for target in ([], ["pvc", "far"]):
        result = cli.diagnose(*target, expect=0)
        assert result.findings == [] and result.json["unchecked"] == []


def test_a_repair_goes_to_the_disks_own_region(aws, cli, cloud_writes):
    disks.add_two_nodes(aws)
    for node in (FAR, "node-far-2"):
        aws.add_node(node, aws.cloud.far_zone)
    aws.add_node("node-c")
    aws.cloud.disk_zone = aws.cloud.far_zone
    volume = aws.add_volume(CLAIM)
    aws.cloud.attach_directly(volume.disk, aws.vm("node-far-2"))
    aws.add_pod(POD, FAR, volume.mount)
    aws.await_error(FAR, "attachError")

    cli.fix("pvc", CLAIM, expect=0)

    assert {call.detail["region"] for call in cloud_writes()} == {FAR_REGION}
    aws.await_running(POD, FAR)


def test_a_region_that_is_denied_affects_only_itself(aws, cli, sandbox):
    run_far_away(aws)
    disks.dangling(aws)
    deny_in(sandbox, FAR_REGION, "DescribeVolumes")
    result = cli.diagnose(expect=3)
    assert [(each["code"], each["pvc"]) for each in result.findings] == [
        ("stuck-attachment", f"db/{CLAIM}")
    ]
    assert f"{FAR_REGION} could not be read" in unchecked(result)
    cli.fix("pvc", CLAIM, expect=0)
    aws.await_running(POD, NEW_NODE)


def test_a_region_in_another_account_is_unchecked(aws, cli, no_changes):
    disks.add_two_nodes(aws)
    aws.cloud.account = aws.cloud.other_account
    run_far_away(aws)
    with no_changes():
        result = cli.fix(*EVERYTHING, expect=1)
    assert result.findings == []
    assert f"or disks in {FAR_REGION}" in unchecked(result)


def test_managed_instances_and_their_volumes_are_seen(aws, cli):
    disks.running_database(aws)
    aws.cloud.make_managed(aws.vm(OLD_NODE))
    for target in ([], ["pvc", CLAIM]):
        result = cli.diagnose(*target, expect=0)
        assert result.findings == [] and result.json["unchecked"] == []


def test_healthy_zones_are_repaired_during_another_zones_outage(aws, cli):
    staged = disks.dangling(aws)
    aws.add_node("node-c", aws.cloud.zones[1])
    aws.cloud.disrupted_zones.add(aws.cloud.zones[1])
    result = cli.diagnose(expect=3)
    assert "detach" in [step["action"] for step in result.steps]
    assert f"{aws.vm('node-c')} could not be read" in unchecked(result)
    cli.fix(*staged.target, expect=0)
    aws.await_running(POD, NEW_NODE)


def test_undo_keeps_the_iops_and_throughput_of_a_newer_type(aws, cli):
    aws.cloud.disk_type = "gp3a"
    staged = volumes.orphan(aws)
    run = cli.fix(staged.unused_disk, *EVERYTHING, expect=0).json["run"]
    before = set(aws.cloud.disks())
    cli("undo", run, "--yes", expect=0)
    (restored,) = set(aws.cloud.disks()) - before
    now = aws.cloud.describe(restored)
    assert (now["volume_type"], now["iops"], now["throughput"]) == ("gp3a", 4000, 250)


def test_a_snapshot_that_may_not_be_listed_is_unknown(azure, cli, sandbox):
    staged = volumes.orphan(azure)
    run = cli.fix(staged.unused_disk, *EVERYTHING, expect=0).json["run"]
    sandbox.wire.inject("snapshots/list", Fault.DENY)
    said = cli("undo", run, "--yes").text
    assert "cannot tell" in said and "no longer exists" not in said
    cli.audit_log.unlink()
    assert "could not be searched" in cli("undo", run, "--yes", expect=1).text


def test_a_vm_in_another_tenant_affects_only_itself(azure, cli):
    staged = disks.dangling(azure)
    azure.cloud.account = azure.cloud.other_account
    azure.add_node("hosted")
    result = cli.diagnose(*staged.target, expect=3)
    assert "InvalidAuthenticationTokenTenant" in unchecked(result)
    assert "may detach a stuck disk on azure" in cli("doctor", "--details", expect=1).text
    cli.fix(*staged.target)
    assert azure.vm(OLD_NODE) not in azure.cloud.attach_states(staged.disk)


def test_one_odd_disk_affects_no_other(azure, cli):
    staged = disks.dangling(azure)
    odd = azure.add_volume("odd").disk
    azure.await_bound()
    azure.cloud.managed_disks[odd.lower()]["properties"]["timeCreated"] = "yesterday"
    result = cli.diagnose(expect=3)
    assert [each["pvc"] for each in result.findings] == [f"db/{staged.volumes[0].claim}"]


def test_a_deny_assignment_shows_in_doctor_and_dry_runs(azure, cli, sandbox):
    staged = disks.dangling(azure)
    azure.cloud.lock_down()
    says = "deny assignment 'node resource group lockdown'"
    assert says in cli("doctor", expect=4).text
    assert says in cli.fix(*staged.target, "--dry-run", expect=4).reasons
    sandbox.wire.inject("denyassignments/list", Fault.DENY)
    cli("doctor", expect=0)


def test_doctor_only_remarks_on_the_right_to_terminate(aws, cli, sandbox):
    disks.running_database(aws)
    sandbox.wire.inject("TerminateInstances", Fault.DENY)
    assert re.search("OPTIONAL .*ec2:TerminateInstances", cli("doctor", expect=0).text)


def test_doctor_asks_for_no_right_that_a_managed_instance_would_refuse(aws, cli):
    disks.running_database(aws)
    for node in (OLD_NODE, NEW_NODE):
        aws.cloud.make_managed(aws.vm(node))
    assert "eks.amazonaws.com manages the VMs" in cli("doctor", expect=0).text


def test_doctor_never_advises_itself(aws, cli, sandbox):
    disks.running_database(aws)
    with sandbox.limited_to([]) as env:
        said = cli("doctor", env=env, expect=4).text
    assert "list pods" in said
    assert "volmedic doctor" not in said and "403" not in said
    sandbox.wire.inject("DescribeVolumes", Fault.DENY)
    said = cli("doctor", expect=1).text
    assert "Grant ec2:DescribeVolumes" in said and "volmedic doctor" not in said


def on_first_write(sandbox, action):
    done = []

    def hook(call):
        if call.write and call.service != "kubernetes" and not done:
            done.append(action())

    sandbox.wire.hooks.append(hook)
    return done


def test_a_rewritten_credentials_file_is_picked_up(aws, cli, sandbox):
    staged = disks.dangling(aws)
    path = cli.home / "credentials"

    def sign_in(key):
        path.write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=sandbox\n")

    def expire():
        aws.cloud.expired_keys.add("sandbox-1")
        sign_in("sandbox-2")

    sign_in("sandbox-1")
    expired = on_first_write(sandbox, expire)
    env = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    cli.fix(*staged.target, env={**env, "AWS_SHARED_CREDENTIALS_FILE": str(path)}, expect=0)
    assert expired


def test_an_expired_azure_token_is_renewed(azure, cli, sandbox):
    staged = disks.dangling(azure)
    cloud = azure.cloud
    expired = on_first_write(sandbox, lambda: setattr(cloud, "tokens_expired", cloud.tokens_issued))
    cli.fix(*staged.target, expect=0)
    assert expired
