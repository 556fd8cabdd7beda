"""The manual's commands run as written, each page's on a fresh stuck disk."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from runbooks.sandbox.incidents import disks
from tests.harness import ROOT, SAMPLES, VOLMEDIC


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = (line.split("#")[0].strip() for block in blocks for line in block.splitlines())
    # Bare `volmedic` needs a terminal, and the demo and the installs have tests of their own.
    return [line for line in lines if line.startswith(("volmedic ", "kubectl "))]


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if commands_in(page)
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_command_runs(aws, cli, page):
    disks.stuck_detaching(aws)
    shutil.copy(SAMPLES / "gates" / "kops.spec.yaml", cli.home / "cluster.yaml")
    env = cli.env | {"VOLMEDIC_STUCK_AFTER": "0s", "VOLMEDIC_GRACE": "1s"}
    env["PATH"] = f"{Path(VOLMEDIC).parent}:{env['PATH']}"
    for command in commands_in(page):
        done = subprocess.run(
            command, shell=True, env=env, cwd=cli.home, capture_output=True, text=True
        )
        assert done.returncode in (0, 3), f"{command}\n{done.stdout}{done.stderr}"
