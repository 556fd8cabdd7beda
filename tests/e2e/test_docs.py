"""The manual's commands run as written, and its links lead somewhere."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from runbooks.sandbox.incidents import disks
from runbooks.sandbox.kubelet import add_warning_event
from tests import manual
from tests.harness import ROOT, SAMPLES, VOLMEDIC


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = (line.split("#")[0].strip() for block in blocks for line in block.splitlines())
    # Bare `volmedic` needs a terminal, and the demo and the installs have tests of their own.
    return [line for line in lines if line.startswith(("volmedic ", "kubectl "))]


ALL_PAGES = (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
PAGES = [page for page in ALL_PAGES if commands_in(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_runs(aws, cli, page):
    disks.stuck_detaching(aws)
    # The staged incident has no Multi-Attach event yet, and the `explain` examples need one.
    message = "Multi-Attach error: Volume is already exclusively attached to one node"
    add_warning_event(aws.api, "Pod", aws.pod(disks.POD), "FailedAttachVolume", message)
    (cli.home / "events.txt").write_text(json.dumps(aws.api.all("events")))
    shutil.copy(SAMPLES / "gates" / "kops.spec.yaml", cli.home / "cluster.yaml")
    env = cli.env | {"VOLMEDIC_STUCK_AFTER": "0s", "VOLMEDIC_GRACE": "1s"}
    env["PATH"] = f"{Path(VOLMEDIC).parent}:{env['PATH']}"
    for command in commands_in(page):
        done = subprocess.run(
            command, shell=True, env=env, cwd=cli.home, capture_output=True, text=True
        )
        assert done.returncode in (0, 3), f"{command}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", manual.INCIDENT_BY_PAGE)
def test_each_terminal_session_runs(aws, cli, page):
    real_names = manual.INCIDENT_BY_PAGE[page](aws, cli)
    blocks = manual.CONSOLE_BLOCK.findall((ROOT / page).read_text())
    assert blocks
    for command in (each for block in blocks for each in manual.commands_in(block)):
        exit_code, output = manual.run(cli, command, real_names)
        assert exit_code in (0, 3), f"{command}\n{output}"


def test_every_terminal_session_has_an_incident_to_run_on():
    pages = {str(page.relative_to(ROOT)) for page in ALL_PAGES if "```console" in page.read_text()}
    assert pages == set(manual.INCIDENT_BY_PAGE)


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", e).lower().replace(" ", "-") for e in headings]
            assert anchor in anchors, f"{path}#{anchor}"
