"""Bare `volmedic`, from its first screen to repaired, through a pseudo-terminal."""

import re

from runbooks.sandbox.incidents import disks, gates, outages, volumes
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, OLD_NODE, POD

HASTE = {"VOLMEDIC_STUCK_AFTER": "0s", "VOLMEDIC_GRACE": "30s"}
DOWN, UP = "\x1b[B", "\x1b[A"


def opened(cli, **env):
    screen = cli.terminal(env=HASTE | env)
    screen.answer("Scan the cluster sandbox?", "\r")
    return screen


def leave(screen, allow):
    screen.answer("Press Enter", "\r")
    listed = " ".join(screen.await_question("want to do?"))
    assert "Nothing wrong" in listed or "No volume problem" in listed
    screen.answer("want to do?", f"{UP}\r")
    assert screen.exit() == 0, screen.text
    assert "Resolved: " in screen.text
    assert f"--allow{allow}" in "".join(screen.text.split()).rsplit("withoutprompts", 1)[1]


def test_a_stuck_disk(world, cli):
    disks.stuck_detaching(world)
    screen = opened(cli, NO_COLOR="1", VOLMEDIC_GRACE="1s")
    screen.answer("want to do?", "\r")
    screen.answer("Reason", "INC-42\r")
    screen.confirm()
    screen.answer(f"Type {OLD_NODE}", f"{OLD_NODE}\r")
    leave(screen, "force-detach")
    assert "\x1b[31m" not in screen.raw
    assert cli.records()[0]["reason"] == "INC-42"
    world.await_running(POD, NEW_NODE)


def test_a_dead_node_takes_one_typed_name(world, cli):
    staged = outages.dead_node(world, volumes=8)
    world.add_pod("bystander", staged.nodes[0])
    screen = opened(cli)
    screen.answer("want to do?", "\r")
    screen.answer("want to repair?", "\r")
    screen.answer("Reason", "\r")
    asked = " ".join(screen.await_question("Type "))
    for needed in ("stopped responding", "Stop ", "Force-delete 8 pods", "/bystander", "wiped"):
        assert needed in asked
    name = re.search(r"Type (\S+) to continue", asked)[1]
    assert name in staged.nodes[0] and len(name) <= 13
    screen.answer("Type ", f"{name}\r")
    leave(screen, "stop-instance,evict")
    assert len(re.findall(r"^\? (Type|Continue)", "\n".join(screen.lines), re.MULTILINE)) == 1
    for pod, node in staged.expected_node_by_pod.items():
        world.await_running(pod, node)
    run = cli.records()[0]["run"]
    assert f"Run: {run} Undo: volmedic undo {run}" in screen.text


def test_a_duplicate_found_from_pasted_text(aws, cli):
    staged = volumes.twins(aws)
    screen = opened(cli)
    screen.answer("want to do?", f"{DOWN}\r")
    screen.answer("Type a name", "nothing by this name\r")
    screen.answer("Type a name", f"\x1b[200~FIRING:\nclaim db/{CLAIM} is odd\x1b[201~\r")
    screen.answer("right target?", "\r")
    screen.answer("Reason", "\r")
    screen.answer(f"Type {staged.unused_disk}", f"{staged.unused_disk}\r")
    leave(screen, "delete-volume")
    assert staged.unused_disk not in aws.cloud.disks() and "Try again" in screen.text


def test_a_gate_mismatch(aws, cli):
    manifest = gates.gate_mismatch(aws).options[1]
    screen = opened(cli)
    screen.answer("want to do?", "\r")
    screen.answer("Hosts and files", f"{manifest}\r")
    screen.answer("Reason", "\r")
    screen.answer("Type cp-1", "cp-1\r")
    leave(screen, "restart-control-plane")


def test_declining_the_context_calls_nothing(aws, cli, sandbox):
    screen = cli.terminal()
    screen.answer("Scan the cluster", "n\r")
    assert screen.exit() == 0 and sandbox.wire.calls == []
