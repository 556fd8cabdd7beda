"""Kills, sleeping laptops, full disks, wrong clocks, and big clusters' call counts."""

import signal
from datetime import UTC, datetime, timedelta

import pytest

from runbooks.sandbox.api import key_of, wait_until
from runbooks.sandbox.incidents import disks, volumes
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, OLD_NODE, POD
from runbooks.sandbox.wire import Fault
from tests.e2e.test_runner import our_leases
from tests.harness import EVERYTHING
from tests.sweep.test_faults import let_locks_expire


@pytest.fixture
def in_its_grace(aws, cli, cloud_writes):
    """A run that has asked for the ordinary detach, and will force it next."""
    staged = disks.stuck_detaching(aws)
    process = cli.start_fix(*staged.target, *EVERYTHING, "--grace", "3s")
    wait_until(cloud_writes, "the detach")
    return staged, process


def test_after_kill_9_the_same_command_finishes_the_job(aws, cli, in_its_grace):
    staged, process = in_its_grace
    process.kill()
    process.wait()
    assert "OUTCOME UNKNOWN" in cli("audit", "show", cli.records()[0]["run"], expect=0).out
    with cli.audit_log.open("a") as log:
        log.write('{"v": 1, "time": "20')
    cli.fix(*staged.target, *EVERYTHING, expect=4)
    let_locks_expire(aws)
    cli.fix(*staged.target, *EVERYTHING, expect=0)
    cli("audit", "verify", expect=0)
    aws.await_running(POD, NEW_NODE)


@pytest.mark.parametrize("taken_over", [True, False])
def test_a_run_that_slept_through_its_lock_stops(aws, cli, in_its_grace, cloud_writes, taken_over):
    process = in_its_grace[1]
    process.send_signal(signal.SIGSTOP)
    let_locks_expire(aws)
    if taken_over:
        aws.api.patch("leases", key_of(our_leases(aws)[0]), spec={"holderIdentity": "a colleague"})
    process.send_signal(signal.SIGCONT)
    assert "lost its lock" in cli.finish(process, 4).reasons
    assert len(cloud_writes()) == 1 and len(our_leases(aws)) == taken_over


def test_a_run_whose_audit_disk_fills_stops(aws, cli, in_its_grace, cloud_writes):
    full = cli.home / "full"
    full.symlink_to("/dev/full")
    full.replace(cli.audit_log)
    assert "No space left" in cli.finish(in_its_grace[1], 4).json["error"]["message"]
    assert len(cloud_writes()) == 1 and our_leases(aws) == []


@pytest.mark.parametrize("days", [5, -5])
def test_a_wrong_local_clock_changes_no_verdict(aws, cli, days):
    staged = disks.dangling(aws)
    twin = volumes.add_duplicate(aws, staged.volumes[0])
    wrong = datetime.now(UTC) + timedelta(days=days)
    travel = f"import time_machine; time_machine.travel({wrong.timestamp()}).start()"
    (cli.home / "sitecustomize.py").write_text(travel)
    cli.env["PYTHONPATH"] += f":{cli.home}"
    cli("diagnose", "--min-age", "48h", expect=0)  # in progress, and too young
    cli.fix("--allow", "delete-volume", expect=0)
    assert twin not in aws.cloud.disks()
    assert abs(datetime.fromisoformat(cli.records()[0]["time"]) - wrong) < timedelta(hours=1)


def test_a_list_survives_an_expired_continue_token(aws, cli, sandbox):
    disks.dangling(aws)
    sandbox.front.page_size = 1
    sandbox.wire.inject("list nodes", Fault.EXPIRE, times=1, after=1)
    result = cli.diagnose(expect=3)
    assert result.json["unchecked"] == [] and result.findings[0]["node"] == OLD_NODE


@pytest.mark.parametrize("vm_kind", ["uniform", "standalone"])
def test_calls_do_not_grow_with_disks_or_nodes(world, cli, sandbox, vm_kind):
    world.cloud.vm_kind = vm_kind

    def calls_with(more):
        for index in more:
            world.add_node(f"node-{index}")
            world.cloud.attach_directly(
                world.add_volume(f"data-{index}").disk, world.vm(f"node-{index}")
            )
        world.await_bound()
        counts = []
        for target in ([], ["pvc", CLAIM]):
            sandbox.wire.calls.clear()
            cli.diagnose(*target, expect=3)
            counts.append(len(sandbox.wire.calls))
        return counts

    disks.dangling(world)
    assert calls_with(range(6)) == calls_with(range(6, 24))
