"""The world changes after a look, and before the next one that a write would rest on."""

import itertools

import pytest

from runbooks.sandbox.incidents import Staged, disks, volumes
from runbooks.sandbox.incidents.disks import CLAIM, OLD, POD
from tests.harness import EVERYTHING
from tests.sweep.scenarios import LISTS

pytestmark = [pytest.mark.slow, pytest.mark.sweep]


def silent_node(world):
    """Its pod has not been evicted yet, and carries on if the node comes back."""
    volume = disks.running_database(world)
    world.cut_off(OLD)
    world.cloud.set_running(world.vm(OLD), False)
    return Staged(["pvc", CLAIM], [volume])


def writes_to(world, staged, vm):
    with world.cloud.lock:
        if world.cloud.holders(staged.disk).get(vm) == "attached":
            world.cloud.mounted.add((staged.disk, vm))


def node_comes_back(world, staged):
    world.reconnect(OLD)
    if not world.runs_on(POD, OLD):
        return lambda: True
    writes_to(world, staged, world.vm(OLD))
    return lambda: world.runs_on(POD, OLD)


def name_is_reused(world, staged):
    with world.still:
        world.delete_node(OLD)
        world.add_node(OLD)
    uid = (world.pod(POD) or {}).get("metadata", {}).get("uid") if world.runs_on(POD, OLD) else None
    return lambda: uid is None or world.pod(POD)["metadata"]["uid"] == uid


def pod_starts_on_the_holder(world, staged):
    with world.still:
        world.add_pod("late", OLD, staged.volumes[0].mount)
        writes_to(world, staged, world.vm(OLD))
    return lambda: world.pod("late")


def disk_moves_to_another_vm(world, staged):
    with world.still, world.cloud.lock:
        if world.cloud.holders(staged.disk).get(world.vm(OLD)) != "attached":
            return lambda: True
        vm = world.cloud.add_vm("elsewhere")
        world.cloud.unplug(staged.disk, world.vm(OLD))
        world.cloud.plug(staged.disk, vm)
        writes_to(world, staged, vm)
    return lambda: world.cloud.holders(staged.disk) == {vm: "attached"}


def pv_is_made_for_the_twin(world, staged):
    there = staged.spare in world.cloud.disks()
    world.add_pv("rescued", world.csi_source(staged.spare))
    return lambda: (staged.spare in world.cloud.disks()) == there


RACES = [
    ("aws", silent_node, node_comes_back, 3),
    ("aws", silent_node, name_is_reused, 3),
    ("aws", silent_node, disk_moves_to_another_vm, 3),
    *((cloud, disks.dangling, pod_starts_on_the_holder, 1) for cloud in ("aws", "azure")),
    *((cloud, disks.dangling, disk_moves_to_another_vm, 1) for cloud in ("aws", "azure")),
    *((cloud, volumes.twins, pv_is_made_for_the_twin, 2) for cloud in ("aws", "azure")),
]


@pytest.mark.parametrize(
    ("cloud", "stage", "change", "look"),
    [
        (cloud, stage, change, look)
        for cloud, stage, change, looks in RACES
        for look in range(1, looks + 1)
    ],
)
def test_the_world_changes_before_a_look(watched, cli, cloud, stage, change, look):
    world = watched(cloud)
    staged = stage(world)
    lists, survived = itertools.count(), []

    def interfere(call):
        if call.name in LISTS and next(lists) == look * len(LISTS):
            survived.append(change(world, staged))

    world.cloud.wire.hooks.append(interfere)
    result = cli.fix(*staged.target, *EVERYTHING, "--timeout", "5s")
    assert result.code in (0, 3, 4, 5) and survived[0]()


def test_a_node_that_comes_back_after_the_last_read_wins_by_its_resource_version(watched, cli):
    world = watched("aws")
    staged = disks.dead_node(world)
    returned = []

    def interfere(call):
        if call.name == "patch nodes/status" and not returned:
            returned.append(world.reconnect(OLD))

    world.cloud.wire.hooks.append(interfere)
    assert (
        "attempt 1 failed: the API server answered 409" in cli.fix(*staged.target, *EVERYTHING).err
    )
