"""--contexts runs a read-only command on each matching cluster."""

import csv
import io
import json
import signal
import socket
from pathlib import Path

import pytest

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import disks, volumes
from runbooks.sandbox.wire import Fault
from tests.harness import NOW


@pytest.fixture
def fleet(cli):
    """The contexts prod-a and prod-b reach the sandbox. Nothing listens at prod-down's address."""
    config = json.loads(Path(cli.env["KUBECONFIG"]).read_text())
    working = config["contexts"][0]["context"]
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        server = f"https://127.0.0.1:{closed_port.getsockname()[1]}"
        config["clusters"].append({"name": "down", "cluster": {"server": server}})
        config["contexts"] += [{"name": name, "context": working} for name in ("prod-a", "prod-b")]
        config["contexts"].append({"name": "prod-down", "context": working | {"cluster": "down"}})
        (cli.home / "fleet.json").write_text(json.dumps(config))
        cli.env["KUBECONFIG"] = str(cli.home / "fleet.json")
        yield cli


def test_the_worst_cluster_is_first_and_an_unreachable_one_is_reported(aws, fleet, no_changes):
    staged = disks.dangling(aws)
    (fleet.home / "team.toml").write_text('[context.prod-a]\nnamespace = "kube-system"\n')
    options = ("--contexts", "prod-*", "--config", "team.toml")
    with no_changes():
        document = fleet.diagnose(*options, expect=3).json
        screen = fleet("diagnose", *NOW, *options, expect=3)

    assert set(document) == {"schema", "clusters"}
    exits = [(each["context"], each["exit"]) for each in document["clusters"]]
    assert exits == [("prod-b", 3), ("prod-down", 1), ("prod-a", 0)]
    assert document["clusters"][0]["report"]["findings"][0]["volume"] == staged.disk
    assert screen.out.startswith("CRITICAL") and staged.disk in screen.out
    assert "3 clusters: 1 CRITICAL, 1 NOT CHECKED, 1 OK." in screen.out
    assert screen.out.endswith("--config team.toml --context prod-b\n")


def test_every_read_only_command_has_a_screen_for_the_fleet(aws, fleet, sandbox):
    orphan = volumes.orphan(aws).unused_disk
    both = ("--contexts=prod-a,prod-b",)
    for words in (["unused"], ["preflight"], ["doctor"], ["audit", "list", "--cluster"]):
        assert "2 clusters: 2 " in fleet(*words, *both).out
    assert "| prod-a |" in fleet("unused", *both, "-o", "markdown", expect=0).out.replace("\\", "")

    runs = ("audit", "list", "--cluster", *both)
    assert fleet(*runs, "-o", "markdown", expect=0).out == fleet(*runs).out

    sheet = fleet("unused", "--contexts", "prod-*", "-o", "csv", expect=1)

    rows = [(row["cluster"], row["id"]) for row in csv.DictReader(io.StringIO(sheet.out))]
    assert rows == [("prod-a", orphan)] and "prod-down" in sheet.err  # prod-b has the same disk.
    aws.add_volume("in-use")  # `doctor` tests the cloud's rights on a PV's disk.
    sandbox.wire.inject("StopInstances", Fault.DENY)
    checked = fleet("doctor", "--contexts", "prod-*", "--details", expect=4)
    assert checked.out.startswith("NOT CHECKED prod-down") and "may not stop" in checked.text


def test_no_temporary_file_is_left_even_after_ctrl_c(aws, fleet, sandbox):
    (temporary := fleet.home / "tmp").mkdir()
    words, env = ("diagnose", "--contexts", "prod-[ab]"), {"TMPDIR": str(temporary)}
    fleet(*words, env=env, expect=0)
    assert list(temporary.iterdir()) == []

    sandbox.wire.inject("list pods", Fault.HANG)
    earlier_calls = len(sandbox.wire.calls)
    process = fleet.start(*words, env=env)
    wait_until(
        lambda: "list pods" in [e.name for e in sandbox.wire.calls[earlier_calls:]], "a read"
    )
    process.send_signal(signal.SIGINT)
    fleet.finish(process, expect=130)
    assert list(temporary.iterdir()) == []


def test_a_context_whose_table_names_its_kubeconfig_is_part_of_the_fleet(aws, fleet):
    disks.running_database(aws)
    (fleet.home / "team.toml").write_text('[context.prod-a]\nkubeconfig = "fleet.json"\n')
    words = ("--contexts", "prod-*", "--config", "team.toml")
    (cluster,) = fleet.diagnose(*words, env={"KUBECONFIG": None}, expect=0).json["clusters"]
    assert cluster["context"] == "prod-a"


def test_what_cannot_run_on_a_fleet_is_a_usage_error(aws, fleet, no_changes):
    with no_changes():
        for words in (
            ("fix", "--yes"),
            ("undo", "last"),
            ("selftest", "--yes"),
            ("audit", "list"),
            ("diagnose", "--context", "prod-a"),
            ("diagnose", "--from", "dump.json"),
            ("diagnose", "--about", "-"),
            ("diagnose", "-o", "prometheus"),
        ):
            assert "--contexts" in fleet(*words, "--contexts", "prod-*", expect=2).err
        mistyped = fleet("preflight", "--node-selector", "a in (", "--contexts", "prod-*", expect=2)
        assert mistyped.text.count("a in (") == 1
        for patterns in ("prod-a,prdo-*", ""):
            assert "no context matches" in fleet("diagnose", "--contexts", patterns, expect=2).err
