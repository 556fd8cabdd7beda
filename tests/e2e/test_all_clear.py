"""Results that would mislead if they reported only on the disk."""

import json
import re

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import claims, disks
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, POD
from tests.harness import NOW

STATS = "get nodes/proxy/stats/summary"


def test_a_full_volume_under_a_ready_pod_is_found_without_naming_it(aws, cli, sandbox):
    disks.add_two_nodes(aws)
    volume = disks.running_database(aws)
    aws.kubelets.filesystems.by_disk[volume.disk].used_gib = 100
    assert cli.diagnose(expect=3).codes == ["volume-full"]
    assert cli.diagnose("--usage", expect=3).codes == ["volume-full"]

    sandbox.wire.reset()
    assert "Not checked: free space." in cli.fix(expect=0).json["verdict"]
    assert STATS not in [call.name for call in sandbox.wire.calls]


def test_the_incident_note_says_that_the_pod_is_still_down(aws, cli):
    staged = disks.stuck_detaching(aws)
    aws.api.patch("nodes", NEW_NODE, spec={"unschedulable": True})
    template = {"spec": {"nodeSelector": {"no-node-has": "this-label"}}}
    aws.api.patch("statefulsets", "db/postgres", spec={"template": template})
    aws.api.delete("pods", f"db/{POD}")

    def unschedulable():
        return "Unschedulable" in json.dumps(aws.pod(POD))

    wait_until(unschedulable, "a pod that fits no node")
    result = cli.fix(*staged.target, "--allow", "force-detach")
    assert result.findings[0]["resolved"]
    note = cli("audit", "show", "last", "-o", "markdown", expect=0).out
    assert "not running" in note.split("Still open")[1].split("## ")[0]
    assert "(resolved)" not in note
    assert f"not running: db/{POD}" in result.json["verdict"]


def test_a_saved_plan_names_the_permission_that_apply_will_need(aws, cli):
    staged = claims.resize_needs_restart(aws)
    notes = cli.fix(*staged.target, "--save-plan", "plan.json", expect=3).json["notes"]
    assert any("--allow evict" in note for note in notes)
    given = cli.fix(*staged.target, "--save-plan", "plan.json", "--allow", "evict", expect=3)
    assert not any("was not given" in note for note in given.json["notes"])


def test_commands_name_the_current_context_and_the_kubeconfig(aws, cli):
    claims.full_volume(aws)
    kubeconfig = cli.env["KUBECONFIG"]
    flags = ("--kubeconfig", kubeconfig)
    context = cli.diagnose(*flags).json["context"]
    outputs = [
        cli("diagnose", "pvc", CLAIM, *NOW, *flags, expect=3),
        cli("fix", "pvc", CLAIM, "--grow-to", "200Gi", *flags, expect=4),
        cli("restore", "pv/absent", "--as", "new", *flags, expect=1),
        cli("diagnose", "pvc", "zzzzzzzz", *flags, expect=1),
    ]
    for result in outputs:
        found = re.findall(r"\b(?:kubectl|volmedic) [^`\n]+", f"{result.out}\n{result.err}")
        assert found
        for command in found:
            assert f"--context {context}" in command and kubeconfig in command
