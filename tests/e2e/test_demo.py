"""The demo starts a control plane of its own, so the shared one stops first."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from runbooks.sandbox.binaries import binaries
from runbooks.sandbox.incidents import INCIDENTS
from tests.harness import ROOT, Cli, bare_environment


@pytest.fixture
def demo(control_plane, tmp_path):
    control_plane.stop()
    (tmp_path / "tmp").mkdir()
    own = {"VOLMEDIC_SANDBOX_BIN": str(binaries()), "TMPDIR": str(tmp_path / "tmp")}
    command = Cli(bare_environment(tmp_path) | own, tmp_path)
    yield command
    command.stop_all()
    assert list((tmp_path / "tmp").iterdir()) == []


def test_it_lists_its_incidents(offline):
    listed = offline("demo", "--list", "-o", "json", expect=0).json["incidents"]
    assert [each["name"] for each in listed] == list(INCIDENTS)
    assert "Did you mean dead-node" in offline("demo", "dead-nod", expect=2).err


def test_the_list_is_grouped_and_aligned_at_80_columns(offline):
    screen = offline.terminal("demo", "--list")
    assert screen.exit() == 0
    rows = [re.match(r"  (\S+)( \*)? +", line) for line in screen.lines]
    rows = [row for row in rows if row]
    names = {row[1] for row in rows} | {f"azure-{row[1]}" for row in rows if row[2]}
    assert names == set(INCIDENTS)
    (column,) = {row.end() for row in rows}
    headings = {each.group for each in INCIDENTS.values()}
    for line in screen.lines[:-2]:
        assert line in headings or re.match(r"  \S", line) or not line[:column].strip(), line
    assert any(line.startswith("Outages") for line in screen.lines)


def test_it_says_what_a_directory_of_binaries_lacks(offline):
    assert "lacks etcd" in offline("demo", env={"VOLMEDIC_SANDBOX_BIN": "."}, expect=1).err


def test_it_runs_through_to_a_freed_disk(demo):
    assert "postgres-0 is running on node-b" in demo("demo", "--yes", expect=0).err


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name", ["class-came-back", "azure-resize-after-detach", "resize-needs-restart", "full-volume"]
)
def test_it_repairs_a_claim(demo, name):
    assert "Resolved: 1 finding" in demo("demo", name, "--yes", expect=0).text


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["zone-outage", "azure-zone-outage"])
def test_it_takes_a_zones_outage_to_running_pods(demo, name):
    assert "15 pods are running" in demo("demo", name, "--yes", expect=0).err


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["lost-zone", "azure-deleted-claim"])
def test_it_brings_a_pod_back_on_a_restored_disk(demo, name):
    assert "postgres-0 is running on node-b" in demo("demo", name, "--yes", expect=0).err


def test_it_asks_on_a_terminal(demo):
    screen = demo.terminal("demo", "dangling")
    screen.confirm()
    assert screen.exit() == 0


def test_its_shell_points_at_the_sandbox(demo):
    script = demo.home / "script"
    script.write_text("kubectl get pods; volmedic diagnose\n")
    with script.open() as typed:
        result = demo("demo", "dangling", "--shell", stdin=typed, expect=0)
    assert "ContainerCreating" in result.out and "CRITICAL" in result.out


def test_it_cleans_up_after_ctrl_c(demo):
    process = demo.start("demo", "--yes")
    while "detach vol-" not in process.stderr.readline():
        assert process.poll() is None
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    process.send_signal(signal.SIGINT)
    demo.finish(process, 130)
    assert len(children) == 5 and not any(Path(f"/proc/{pid}").exists() for pid in children)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout(demo, tmp_path, source):
    origin = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run(["uv", "build", "--wheel", "-o", tmp_path / "dist", ROOT], check=True)
        origin = next((tmp_path / "dist").glob("*.whl")).as_uri()
    tools = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    install = ["uv", "tool", "install", f"volmedic[demo] @ {origin}"]
    subprocess.run(install, check=True, env=os.environ | tools, cwd=tmp_path)
    command = [tmp_path / "bin" / "volmedic", "demo", "dangling", "--yes"]
    del demo.env["PYTHONPATH"]
    ran = subprocess.run(command, env=demo.env, cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0 and "running on node-b" in ran.stderr, ran.stderr
