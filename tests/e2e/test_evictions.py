"""Repairs that remove pods, against the real garbage collector and disruption controller."""

import json
import re
import shlex
import threading
from contextlib import contextmanager

import pytest

from runbooks.sandbox import replicated
from runbooks.sandbox.api import wait_until
from runbooks.sandbox.harm_watch import is_ready
from runbooks.sandbox.incidents import disks, volumes
from runbooks.sandbox.wire import Fault
from tests.roles import rules

EVICT = ("--allow", "evict")
DELETE = {"persistentVolumeReclaimPolicy": "Delete"}
ADDED_AFTER_0_2_0 = {"pods/eviction", "poddisruptionbudgets", "statefulsets"}


def released_role():
    kept = (
        rule | {"resources": [name for name in rule["resources"] if name not in ADDED_AFTER_0_2_0]}
        for rule in rules("read", "repair")
    )
    return [rule for rule in kept if rule["resources"]]


def removals(sandbox):
    names = (call.name for call in sandbox.wire.calls)
    return [name for name in names if name in ("create pods/eviction", "delete pods")]


def awaiting_restart(world, replicas, **spec):
    disks.add_two_nodes(world)
    claims = replicated.run_statefulset(world, "pg", replicas, **spec)
    replicated.stage_resize_needing_restart(world, claims)
    return claims


@contextmanager
def counting_ready_pods(world):
    counts, stop = [], threading.Event()

    def watch():
        while not stop.wait(0.05):
            pods = world.api.all("pods")
            counts.append(
                sum(is_ready(p) and "deletionTimestamp" not in p["metadata"] for p in pods)
            )

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield counts
    finally:
        stop.set()
        thread.join()


@pytest.mark.parametrize(
    ("role", "call"),
    [(rules("read", "repair"), "create pods/eviction"), (released_role(), "delete pods")],
    ids=["current role", "released role"],
)
def test_replicas_restart_one_at_a_time(aws, cli, sandbox, role, call):
    claims = awaiting_restart(aws, 3, podManagementPolicy="Parallel")
    replicated.add_budget(aws, "pg", maxUnavailable=2)
    sandbox.watch_audit(cli.audit_log)

    with sandbox.limited_to(role) as env, counting_ready_pods(aws) as ready:
        cli.fix("statefulset/pg", *EVICT, env=env, expect=0)

    assert min(ready) == 2 and removals(sandbox) == [call] * 3
    assert [aws.kubelets.filesystems.by_disk[each.disk].size_gib for each in claims] == [150] * 3


def test_a_budget_stops_a_restart_a_dry_run_and_a_drain(aws, cli, sandbox):
    awaiting_restart(aws, 1)
    replicated.add_budget(aws, "pg", maxUnavailable=0)

    for more in ((), ("--dry-run",)):
        assert "maxUnavailable is 0" in cli.fix("statefulset/pg", *EVICT, *more, expect=4).reasons
    drain = ("preflight", "node", aws.pod("pg-0")["spec"]["nodeName"], "-o", "json")
    assert cli(*drain, expect=3).codes == ["would-block"]
    with sandbox.limited_to(released_role()) as env:
        assert "Not checked: disruption budgets" in cli(*drain, env=env, expect=0).text
    assert removals(sandbox) == []


def test_the_last_healthy_replica_is_not_restarted(aws, cli, sandbox):
    awaiting_restart(aws, 2)
    replicated.make_unready(aws, "pg-0")

    assert "OrderedReady" in cli.fix("pvc", "data-pg-1", *EVICT, expect=4).reasons
    assert removals(sandbox) == []


def test_a_restart_reads_the_pods_other_disks(aws, cli):
    disks.add_two_nodes(aws)
    logs = aws.add_volume("logs")
    pod = {"volumes": [{"name": "logs", **logs.mount}, {"name": "spool", "emptyDir": {}}]}
    replicated.stage_resize_needing_restart(aws, replicated.run_statefulset(aws, "pg", 1, pod=pod))

    (finding,) = cli.fix("pvc", "data-pg-0", *EVICT, expect=0).findings

    assert "emptyDir spool" in finding["caution"]


def test_a_terminating_claim_keeps_its_disk_once_the_printed_command_is_run(aws, cli, no_changes):
    disks.add_two_nodes(aws)
    doomed, logs = aws.add_volume("doomed", **DELETE), aws.add_volume("logs")
    aws.add_statefulset("postgres", disks.OLD_NODE, doomed.mount, logs.mount)
    aws.await_running(disks.POD, disks.OLD_NODE)
    aws.api.delete("persistentvolumeclaims", "db/doomed")
    assert (
        "would-lose-data" in cli("preflight", "node", disks.OLD_NODE, "-o", "json", expect=3).codes
    )
    aws.make_unreachable(disks.OLD_NODE)
    aws.cloud.set_running(aws.vm(disks.OLD_NODE), False)

    with no_changes():
        refused = cli.fix("node", disks.OLD_NODE, *EVICT, expect=4)

    words = shlex.split(re.search("`(kubectl .*?)`", refused.reasons)[1])
    assert words[-5:-1] == ["patch", "pv", doomed.pv, "-p"] and "--context" in words
    aws.api.patch("persistentvolumes", doomed.pv, **json.loads(words[-1]))
    assert cli.fix("node", disks.OLD_NODE, *EVICT).status("force-delete-pod") == "done"
    wait_until(lambda: not aws.api.get("persistentvolumeclaims", "db/doomed"), "the claim to go")
    assert doomed.disk in aws.cloud.disks()


@pytest.mark.parametrize("fault", [Fault.FAIL, Fault.DENY])
def test_a_snapshot_stays_while_its_users_cannot_be_listed(aws, cli, sandbox, fault):
    staged = volumes.twins(aws)
    cli.fix("--allow", "delete-volume", expect=0)
    sandbox.wire.inject("list volumesnapshotcontents", fault)

    refused = cli.fix("--keep-snapshots", "0s", "--allow", "delete-snapshot", expect=4)

    assert "volumesnapshotcontents" in refused.reasons and aws.cloud.snapshots_of(
        staged.unused_disk
    )
