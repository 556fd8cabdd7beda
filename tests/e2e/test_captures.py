import re
import subprocess

import pytest

from runbooks.sandbox.incidents import INCIDENTS, disks
from runbooks.sandbox.kubelet import add_warning_event
from runbooks.sandbox.wire import Fault
from tests.harness import Cli, bare_environment

ALWAYS_RUN = ("stuck-detaching", "mount-lock", "azure-twins", "azure-deleted-disks")
HOSTILE = (
    "\x1b]0;owned\x07\x1b[31m[bold red]x[/] <img src=x> [a](https://b) `c` $(touch pwned) | \u202e"
)


def essence(result):
    def ageless(text):
        return re.sub(r"\b\d+(m\d+)?[sm]\b|\d\d:\d\d", "", text or "")

    return [
        [
            f["code"],
            f["severity"],
            f["volume"],
            f["node"],
            ageless(f["summary"]),
            ageless(f["advice"]),
            f["steps"] and [(s["action"], s["needs"]) for s in f["steps"]],
        ]
        for f in result.findings
    ]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ALWAYS_RUN else pytest.mark.sweep)
        for name in INCIDENTS
    ],
)
def test_a_capture_gives_the_live_findings_and_holds_no_secret(sandbox, cli, name):
    incident = INCIDENTS[name]
    world = sandbox.new_world(incident.cloud)
    staged = incident.stage(world)
    live = cli.diagnose(*staged.target, *staged.options)
    cli("capture", *staged.target, "--to", "capture.json", expect=0)

    nowhere = Cli(bare_environment(cli.home), cli.home)
    saved = nowhere.diagnose("--from", "capture.json", *staged.options, expect=live.code)

    assert set(live.codes) == {incident.code} and essence(saved) == essence(live)
    text = (cli.home / "capture.json").read_text()
    assert "sandbox-password" not in text and sandbox.plane.tokens["oncall"] not in text


@pytest.mark.parametrize("form", ["json", "yaml"])
def test_what_the_real_kubectl_prints_is_read(aws, cli, form):
    staged = disks.in_use_elsewhere(aws)
    dump = ["kubectl", "get", "pv,pvc,pods,nodes,volumeattachments,events", "-A", "-o", form]
    with subprocess.Popen(dump, env=cli.env, stdout=subprocess.PIPE) as kubectl:
        result = cli.diagnose(*staged.target, "--from", "-", stdin=kubectl.stdout, expect=3)
    assert result.codes == ["in-use-elsewhere"]
    assert staged.disk in result.json["unchecked"][0]["reason"]


def test_hostile_text_stays_text(aws, cli):
    staged = disks.unexplained(aws)
    add_warning_event(aws.api, "Pod", aws.pod(disks.POD), "FailedMount", HOSTILE)
    screen = cli.terminal("diagnose", *staged.target, env={"NO_COLOR": "1"})
    screen.exit()
    assert r"\x1b]0;owned\x07\x1b[31m[bold red]x[/]" in screen.text
    assert not re.search("\x07|\u202e|\x1b\\[[\\d;]*3[1-7]m", screen.raw)
    page = cli("diagnose", *staged.target, "-o", "markdown").out
    assert r"\<img src\=x\> \[a\](https\://b) \`c\` \$(touch pwned) \|" in page


def test_a_hostile_tag_stays_one_word_in_a_printed_command(aws, cli):
    disks.add_two_nodes(aws)
    disk = aws.cloud.add_disk(
        aws.cloud.tags_for("pvc-gone", "db/x") | {"note": "'; touch pwned; $(touch pwned) `x`\n"}
    )
    command = cli.diagnose(disk).steps[0]["command"]
    shell = subprocess.run(
        ["sh", "-c", f"aws() {{ echo $#; }}; {command}"],
        cwd=cli.home,
        capture_output=True,
        text=True,
    )
    assert shell.stdout == "10\n" and not (cli.home / "pwned").exists()


def test_a_capture_reports_a_failed_read_of_the_budgets(aws, cli, sandbox):
    disks.running_database(aws)
    sandbox.wire.inject("list poddisruptionbudgets", Fault.FAIL)
    saved = cli("capture", "--to", "c.json", "-o", "json", expect=1).json
    assert "poddisruptionbudgets" in saved["unchecked"][0]["reason"]
