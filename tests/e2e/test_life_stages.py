"""A volume's life before and after its attach: provisioning, resizing, filling up and release."""

import pytest

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import INCIDENTS, claims, disks
from runbooks.sandbox.incidents.claims import CLASS, LARGER_GIB, LARGER_SIZE, read_claim
from runbooks.sandbox.incidents.disks import CLAIM, OLD_NODE
from runbooks.sandbox.world import NAMESPACE
from tests.harness import Cli, bare_environment
from tests.sweep.cures import CURES

KEY = f"{NAMESPACE}/{CLAIM}"
GROW = ("--allow", "grow-volume", "--grow-to")
BOOKKEEPING = ("leases", "events")
REPAIRS = [
    ("class-came-back", "wake-provisioner"),
    ("azure-resize-after-detach", "wake-resizer"),
    ("resize-needs-restart", "delete-pod"),
    ("full-volume", "grow-volume"),
    ("azure-class-came-back", "wake-provisioner"),
    ("azure-resize-needs-restart", "delete-pod"),
    ("azure-full-volume", "grow-volume"),
]


@pytest.mark.parametrize(("name", "action"), REPAIRS)
def test_a_repair_needs_consent_works_and_is_audited(sandbox, cli, no_changes, name, action):
    incident = INCIDENTS[name]
    world = sandbox.new_world(incident.cloud)
    sandbox.crashes.clear()
    staged = incident.stage(world)
    words = (*staged.target, *staged.fix_options)
    allow = ("--allow", ",".join(incident.allow)) if incident.allow else ()
    with no_changes():
        planned = cli.fix(*words, *allow, "--dry-run", expect=3)
    assert planned.codes == [incident.code] and planned.steps[0]["action"] == action
    if allow:
        with no_changes(but=BOOKKEEPING):
            assert incident.allow[0] in cli.fix(*words, expect=4).reasons

    sandbox.watch_audit(cli.audit_log)
    assert cli.fix(*words, *allow, expect=0).status(action) == "done"

    CURES[incident.stage](world, staged)
    started = [each for each in cli.records() if each["event"] == "step-started"]
    assert [each["action"] for each in started].count(action) == 1
    cli("audit", "verify", expect=0)
    assert sandbox.crashes == [] and world.cloud.harm == []


def test_a_volume_grows_only_within_its_limits(aws, cli, no_changes):
    target = claims.full_volume(aws).target
    with no_changes(but=BOOKKEEPING):
        assert "only grow" in cli.fix(*target, *GROW, "50Gi", expect=4).reasons
        assert "65536Gi" in cli.fix(*target, *GROW, "65Ti", expect=4).reasons
        assert "--grow-to" in cli.fix(*GROW, LARGER_SIZE, expect=2).text
        aws.api.patch("storageclasses", CLASS, allowVolumeExpansion=False)
        assert "allow volume expansion" in cli.fix(*target, *GROW, LARGER_SIZE, expect=4).reasons


def test_a_saved_plan_keeps_the_size(aws, cli, no_changes):
    staged = claims.full_volume(aws)
    with no_changes():
        cli.fix(*staged.target, *staged.fix_options, "--save-plan", "plan.json", expect=3)
    cli("apply", "plan.json", "--yes", "--allow", "grow-volume", expect=0)
    assert aws.cloud.size_gib(staged.disk) == LARGER_GIB
    assert read_claim(aws)["status"]["capacity"] == {"storage": LARGER_SIZE}


def test_no_pod_is_restarted_for_the_whole_cluster(aws, cli, no_changes):
    claims.resize_needs_restart(aws)
    with no_changes(but=BOOKKEEPING):
        result = cli.fix("--allow", "evict", expect=3)
    assert result.codes == ["resize-stuck"] and result.steps == []


def test_a_capture_shows_the_full_volume(aws, cli):
    target = claims.full_volume(aws).target
    (live,) = cli.diagnose(*target, expect=3).findings
    cli("capture", *target, "--to", "capture.json", expect=0)
    nowhere = Cli(bare_environment(cli.home), cli.home)
    (saved,) = nowhere.diagnose("--from", "capture.json", expect=3).findings
    assert (live["code"], live["cause"]) == ("volume-full", "out-of-space")
    assert all(saved[key] == live[key] for key in ("code", "cause", "severity", "summary"))


def test_a_completed_pod_holds_a_terminating_claim(aws, cli):
    disks.add_two_nodes(aws)
    volume = aws.add_volume(CLAIM)
    aws.add_pod("backup", OLD_NODE, volume.mount, restartPolicy="Never")
    aws.await_running("backup", OLD_NODE)
    aws.api.set_status("pods", f"{NAMESPACE}/backup", phase="Succeeded")
    wait_until(
        lambda: not (aws.attachments(OLD_NODE) or aws.node_reports_attached(OLD_NODE, volume.disk)),
        "the detach",
    )
    aws.api.delete("persistentvolumeclaims", KEY)
    found = cli.diagnose("pvc", CLAIM, expect=3).findings
    assert [(e["code"], e["cause"]) for e in found] == [("delete-stuck", "claim-held-by-pod")]
    assert "backup (Completed)" in found[0]["summary"]


def test_a_new_claim_has_the_name_of_one_that_left_its_data(aws, cli):
    disks.add_two_nodes(aws)
    old = aws.add_volume(CLAIM, persistentVolumeReclaimPolicy="Retain")
    aws.await_bound()
    aws.api.delete("persistentvolumeclaims", KEY)
    wait_until(
        lambda: aws.api.get("persistentvolumes", old.pv)["status"]["phase"] == "Released", "it"
    )
    aws.add_volume(CLAIM)
    aws.await_bound()
    (found,) = cli.diagnose("pvc", CLAIM, expect=3).findings
    assert (found["code"], found["cause"]) == ("released-volume", "data-left-behind")
    assert old.pv in found["summary"] and old.disk in found["summary"]
