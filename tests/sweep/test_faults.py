"""Each outside call is failed, throttled, hung, left unanswered, or has its caller killed."""

import subprocess
import time
from collections import Counter

import pytest

from runbooks.sandbox.api import api_timestamp, key_of
from runbooks.sandbox.wire import Fault
from tests.sweep.scenarios import KINDS, SCENARIOS

pytestmark = [pytest.mark.slow, pytest.mark.sweep]
KILL = "kill"
FAULTS = (Fault.FAIL, Fault.THROTTLE, Fault.HANG, Fault.LOSE_REPLY, KILL)
TIMEOUT = 12
ATTEMPTS = 3  # at one read
UNATTENDED = ("--yes", "--timeout", f"{TIMEOUT}s", "-o", "json")
ONCE_A_RUN = (
    "get namespaces",
    "create selfsubjectreviews",
    "GetCallerIdentity",
    "get leases",
    "create leases",
    "get nodes/proxy/configz",
    "get pods/log",
    "list volumesnapshotcontents",
)
CALLS_WITH_A_CASE = {
    call if isinstance(call, str) else call[0] for each in SCENARIOS for call in each.calls
}
CASES = [
    pytest.param(scenario, call, fault, id=f"{scenario}-{call}-{getattr(fault, 'value', fault)}")
    for scenario in SCENARIOS
    for call in scenario.calls
    for fault in FAULTS
]


def let_locks_expire(world):
    for lease in world.api.all("leases"):
        if "volmedic" in key_of(lease):
            world.api.patch(
                "leases", key_of(lease), spec={"renewTime": api_timestamp(True, ago=31)}
            )


def run_to_health(scenario, world, cli, words, staged, process):
    started_at = time.monotonic()
    try:
        process.wait(3 * TIMEOUT)
    except subprocess.TimeoutExpired:
        pytest.fail("it hung past --timeout")
    first = cli.finish(process)
    assert first.code in (0, 5, -9) or (first.code == 1 and first.json["unchecked"]), first.out
    if first.code == 5:
        assert "failed" in [step["status"] for step in first.steps]
    if first.code:
        world.cloud.wire.hooks[1:] = []  # The first is the sandbox's watch.
        let_locks_expire(world)
        # With 0s, the attach that the first run set going would count as stuck at once.
        patience = ("--stuck-after", "4s") if words[0] == "fix" else ()
        # The staged fault must be older than that. Its timestamp has only whole seconds.
        time.sleep(max(0, started_at + 5 - time.monotonic()))
        again = cli(*words, *patience, "--yes", "--timeout", "60s")
        # A deleted node stops being a target with the last thing that names it.
        assert again.code == 0 or (again.code == 1 and "there is no node" in again.err), again.text
    for pod, node in staged.expected_node_by_pod.items():
        world.await_running(pod, node)
    assert staged.unused_disk not in world.cloud.disks()
    scenario.cure(world, staged)
    cli("audit", "verify", expect=0)


@pytest.mark.parametrize(("scenario", "call", "fault"), CASES)
def test_one_call_has_a_fault(watched, cli, scenario, call, fault):
    world = watched(scenario.cloud)
    words, staged = scenario.stage(world, cli)
    name, passes = (call, 0) if isinstance(call, str) else call
    seen, faulted_calls = Counter(), []

    def inject_fault(each):
        # Calls count only after the run has taken its lock, because it then acts on its reads.
        seen[each.name] += bool(seen["create leases"] or each.name in ONCE_A_RUN)
        if each.name != name or seen[name] != passes + 1 or faulted_calls:
            return None
        faulted_calls.append(each)
        if fault == KILL:
            process.kill()
        return Fault.LOSE_REPLY if fault == KILL else fault

    world.cloud.wire.hooks.append(inject_fault)
    process = cli.start(*words, *UNATTENDED)
    run_to_health(scenario, world, cli, words, staged, process)
    assert faulted_calls


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_every_call_fails_once_in_one_run(watched, cli, scenario):
    world = watched(scenario.cloud)
    words, staged = scenario.stage(world, cli)
    locked, faulted_calls = [], set()

    def inject_fault(each):
        locked.extend([True] * (each.name == "create leases"))
        if not locked or each.name in faulted_calls:
            return None
        faulted_calls.add(each.name)
        return (Fault.FAIL, Fault.LOSE_REPLY, Fault.THROTTLE)[len(faulted_calls) % 3]

    world.cloud.wire.hooks.append(inject_fault)
    run_to_health(scenario, world, cli, words, staged, cli.start(*words, *UNATTENDED))
    # So that a new kind of call cannot stay out of the table. Renewals come only in long runs.
    assert faulted_calls - {"update leases"} <= CALLS_WITH_A_CASE


@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_each_write_is_followed_by_outages_that_outlast_the_retries(watched, cli, scenario):
    """The next look gets nothing from the cloud, and the one after it none of the long lists.

    Taking the lock is a write too, so this also precedes the first step.
    """
    world = watched(scenario.cloud)
    words, staged = scenario.stage(world, cli)
    long_lists, faulted_calls = [f"list {kind}" for kind in KINDS], []
    since_write = None

    def inject_fault(each):
        nonlocal since_write
        if each.write and each.name not in ("create events", "update leases", "delete leases"):
            since_write = Counter()
        if since_write is None or each.write:
            return None
        since_write[each.name] += 1
        cloud_is_out = each.service != "kubernetes" and since_write["list pods"] <= 1
        if cloud_is_out or (each.name in long_lists and 1 < since_write[each.name] <= 1 + ATTEMPTS):
            faulted_calls.append(each)
            return Fault.FAIL
        return None

    world.cloud.wire.hooks.append(inject_fault)
    patient = ("--timeout", "30s")
    run_to_health(scenario, world, cli, words, staged, cli.start(*words, *UNATTENDED, *patient))
    assert faulted_calls
