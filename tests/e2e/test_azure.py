"""What only Azure has. The incidents that both clouds share are in test_stuck_disk.py."""

import copy

import pytest

from runbooks.sandbox.azure import compute_path
from runbooks.sandbox.incidents import disks, vms
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, OLD_NODE, POD
from runbooks.sandbox.wire import Fault
from tests.e2e.test_stuck_disk import assert_served
from tests.harness import EVERYTHING
from tests.roles import limit_cloud_to

FORCE = ("--allow", "force-detach")
UPDATE = "virtualmachinescalesets/virtualmachines/write"


def forced(calls):
    return [call for call in calls if "ForceDetach" in str(call.detail)]


@pytest.mark.parametrize(
    ("kind", "stubborn"), [("uniform", "all"), ("standalone", "one"), ("flexible", "none")]
)
def test_eight_disks_leave_together_and_the_ninth_stays(azure, cli, cloud_writes, kind, stubborn):
    azure.cloud.vm_kind = kind
    staged = vms.eight_disks(azure)
    for volume in staged.volumes[: {"all": 8, "one": 1, "none": 0}[stubborn]]:
        azure.cloud.disk_faults[volume.disk].needs_force = True
    model = azure.cloud.vms[azure.vm(OLD_NODE).lower()]
    ninth = copy.deepcopy([entry for entry in model.entries if not entry["toBeDetached"]])

    cli.fix("node", OLD_NODE, *FORCE, expect=0)

    assert len(cloud_writes()) <= (1 if stubborn == "none" else 3)
    assert model.entries == ninth and len(ninth) == 1
    assert_served(azure, staged)


def test_a_detach_that_fails_twice_is_repaired_without_force(azure, cli, cloud_writes):
    staged = vms.stage_failed_detaches(azure, 1)
    azure.cloud.disk_faults[staged.disk].detach_failures = 2
    fixed = cli.fix(*staged.target, *FORCE, "--grace", "30s", expect=0)
    assert len(cloud_writes()) == 3 and not forced(cloud_writes())
    assert "attempt 2 failed: AttachDiskWhileBeingDetached" in fixed.err


@pytest.mark.parametrize("whose", ["ours", "the driver's"])
def test_a_slow_healthy_detach_is_never_forced(azure, cli, cloud_writes, whose):
    if whose == "ours":
        staged = disks.dangling(azure)
        azure.cloud.disk_faults[staged.disk].detach_seconds = 4
    else:
        volume = disks.running_database(azure)
        azure.cloud.disk_faults[volume.disk].detach_seconds = 6
        staged = disks.stage_stuck_move(azure, volume)
    cli.fix(*staged.target, *FORCE, "--grace", "0s", expect=0)
    assert len(cloud_writes()) == (whose == "ours") and not forced(cloud_writes())


def test_an_operation_that_never_ends_is_forced_at_half_the_timeout(azure, cli):
    staged = disks.dangling(azure)
    azure.cloud.disk_faults[staged.disk].detach_seconds = 600
    fixed = cli.fix(*staged.target, *FORCE, "--grace", "1s", "--timeout", "10s", expect=0)
    assert fixed.status("force-detach") == "done"


@pytest.mark.parametrize("etags", [True, False])
def test_a_disk_attached_between_our_read_and_our_write_stays(azure, cli, sandbox, etags):
    azure.cloud.gives_etags = etags
    staged = disks.dangling(azure)
    late = azure.cloud.add_disk()
    limit_cloud_to(azure, "repair")

    def attach_first(call):
        if call.service == "azure" and call.write and not azure.cloud.attach_states(late):
            azure.cloud.attach_directly(late, azure.vm(OLD_NODE))

    sandbox.wire.hooks.append(attach_first)
    cli.fix(*staged.target, "--grace", "30s", expect=0)
    assert azure.cloud.attach_states(late) == {azure.vm(OLD_NODE): "attached"}


@pytest.mark.parametrize(
    ("stage", "action"),
    [
        (vms.deleted_disks, "drop-deleted-disks"),
        (vms.failed_vm, "clear-vm-failure"),
        (vms.blocked_by_another_disk, "detach"),
    ],
)
def test_a_blocked_vm_is_cured_in_one_update(azure, cli, cloud_writes, stage, action):
    staged = stage(azure)
    assert cli.diagnose(*staged.target, expect=3).codes == ["vm-failed"]
    fixed = cli.fix(*staged.target, expect=0)
    assert fixed.status(action) == "done" and len(cloud_writes()) == 1
    assert_served(azure, staged)
    if staged.unused_disk:
        assert f"is the disk {staged.unused_disk.rsplit('/')[-1]}" in str(
            fixed.findings[0]["evidence"]
        )


def test_a_failed_vm_that_shows_no_power_state_is_cured_too(azure, cli):
    staged = vms.failed_vm(azure)
    azure.cloud.vms[azure.vm(NEW_NODE).lower()].power = "unknown"
    assert cli.fix(*staged.target, expect=0).status("clear-vm-failure") == "done"


def test_a_disk_that_says_unattached_while_a_vm_lists_it_is_held(azure, cli):
    disks.add_two_nodes(azure)
    volume = azure.add_volume(CLAIM)
    azure.cloud.add_to_vm_model(volume.disk, azure.vm(OLD_NODE))
    azure.add_pod(POD, NEW_NODE, volume.mount)
    azure.await_error(NEW_NODE, "attachError")
    assert "Unattached" in str(cli.fix("pvc", CLAIM, expect=0).findings)
    azure.await_running(POD, NEW_NODE)


def test_another_subscription_lower_case_ids_and_short_pages(azure, cli):
    azure.cloud.disk_home = compute_path("Data-Disks", "99999999-1111-2222-3333-444444444444")
    azure.cloud.page_size = 1
    disks.add_two_nodes(azure)
    azure.cloud.add_disk()
    volume = azure.add_volume(
        CLAIM, lambda disk: azure.cloud.in_tree_source(disk.replace("Data-Disks", "data-disks"))
    )
    azure.cloud.attach_directly(volume.disk, azure.vm(OLD_NODE))
    azure.add_pod(POD, NEW_NODE, volume.mount)
    azure.await_error(NEW_NODE, "attachError")
    cli.fix(volume.disk.upper(), expect=0)
    azure.await_running(POD, NEW_NODE)


def test_a_shared_disk_leaves_only_the_node_that_has_no_use_for_it(azure, cli):
    disks.add_two_nodes(azure)
    volume = azure.add_volume(CLAIM)
    azure.cloud.managed_disks[volume.disk.lower()]["properties"]["maxShares"] = 3
    azure.add_pod(POD, NEW_NODE, volume.mount)
    azure.await_running(POD, NEW_NODE)
    azure.cloud.attach_directly(volume.disk, azure.vm(OLD_NODE))
    cli.fix("pvc", CLAIM, expect=0)
    assert azure.cloud.attach_states(volume.disk) == {azure.vm(NEW_NODE): "attached"}


def test_an_unmanaged_vhd_is_not_supported(azure, cli):
    vhd = {"diskName": "old", "diskURI": "https://store.blob.invalid/vhds/old.vhd"}
    azure.add_volume(CLAIM, lambda _: {"azureDisk": vhd})
    azure.await_bound()
    assert "unmanaged VHD" in cli("diagnose", "pvc", CLAIM, expect=1).text


@pytest.mark.parametrize("blindness", ["500", "omitted"])
def test_what_cannot_be_read_is_not_gone(azure, cli, sandbox, no_changes, blindness):
    volume = disks.running_database(azure)
    if blindness == "500":
        sandbox.wire.inject("disks/list", Fault.FAIL)
    else:
        azure.cloud.unreadable.add(volume.disk.lower())
    with no_changes():
        result = cli.fix(*EVERYTHING, expect=1)
    assert result.findings == [] and result.json["unchecked"][0]["source"] == "azure"


def test_throttling_is_obeyed(azure, cli, sandbox):
    staged = disks.dangling(azure)
    sandbox.wire.inject(UPDATE, Fault.THROTTLE, times=1)
    assert "attempt 1 failed: TooManyRequests" in cli.fix(*staged.target, expect=0).err


def test_a_dry_run_compares_the_callers_actions(azure, cli):
    staged = disks.dangling(azure)
    azure.cloud.permissions = [{"actions": ["*"], "notActions": ["Microsoft.Compute/*/write"]}]
    assert "virtualMachines/write" in cli.fix(*staged.target, "--dry-run", expect=4).reasons


def test_each_cloud_loads_only_its_own_sdk(world, cli):
    staged = disks.dangling(world)
    imported = cli.fix(*staged.target, env={"PYTHONPROFILEIMPORTTIME": "1"}, expect=0).err
    on_azure = staged.disk.startswith("/")
    assert (" azure.core" in imported, " botocore" in imported) == (on_azure, not on_azure)
