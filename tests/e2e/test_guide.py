"""Bare `volmedic`, from its first screen to repaired, through a pseudo-terminal."""

import pytest

from runbooks.sandbox.incidents import disks, gates, volumes
from runbooks.sandbox.incidents.disks import CLAIM, NEW, POD

HASTE = {"VOLMEDIC_STUCK_AFTER": "0s", "VOLMEDIC_GRACE": "1s"}


def opened(cli, **env):
    screen = cli.terminal(env=HASTE | env)
    screen.answer("Look at the cluster sandbox?", "\r")
    return screen


def repaired(screen, allow):
    assert screen.exit() == 0, screen.text
    assert "Resolved: 1 finding" in screen.text and screen.text.endswith(allow.split(",")[-1])
    assert f"--allow{allow}" in "".join(screen.text.split()).rsplit("unattended", 1)[1]


def test_a_stuck_disk(world, cli):
    staged = disks.stuck_detaching(world)
    name = staged.disk.rsplit("/")[-1]
    screen = opened(cli, NO_COLOR="1")
    screen.answer("Which one?", "\r")
    screen.answer("Run step 1", "y\r")
    screen.answer(f"Type {name}", f"{name}\r")
    repaired(screen, "force-detach")
    assert "^ the views part" in screen.text and "\x1b[31m" not in screen.raw
    world.await_running(POD, NEW)


def test_a_duplicate_found_by_search(aws, cli):
    staged = volumes.twins(aws)
    screen = opened(cli)
    screen.answer("Which one?", "\x1b[B\r")
    screen.answer("Type part of a name", f"{CLAIM[:8]}\r")
    screen.answer("Run step 1", "y\r")
    screen.answer(f"Type {staged.spare}", f"{staged.spare}\r")
    repaired(screen, "delete-volume")
    assert staged.spare not in aws.cloud.disks()


@pytest.mark.slow
def test_a_gate_mismatch(aws, cli):
    manifest = gates.gate_mismatch(aws).options[1]
    screen = opened(cli)
    screen.answer("Which one?", "\r")
    screen.answer("Hosts and files", f"{manifest}\r")
    screen.answer("Type cp-1", "cp-1\r")
    repaired(screen, "restart-control-plane")


def test_declining_the_context_calls_nothing(aws, cli, sandbox):
    screen = cli.terminal()
    screen.answer("Look at the cluster", "n\r")
    assert screen.exit() == 0 and sandbox.wire.calls == []
