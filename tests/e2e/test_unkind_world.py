"""Sleeping attachers, slow reads, slow links, wrong clocks, and rights that end at a namespace."""

import json
from hashlib import sha256

import msgspec
import pytest

from runbooks.engine.saved_plans.plan_file import digest_of, load
from runbooks.sandbox.api import api_timestamp, wait_until
from runbooks.sandbox.incidents import disks, look_alikes, vms
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, OLD_NODE, POD
from runbooks.sandbox.wire import DelayedReply, Fault
from tests.e2e.test_runner import our_leases
from tests.e2e.test_stuck_disk import assert_served
from tests.harness import EVERYTHING, NOW, SAMPLES
from tests.roles import rules

SLOW = 11  # seconds: past the limit on the age of a write's facts


def actions(cli):
    return [each["action"] for each in cli.records() if each["event"] == "step-started"]


def test_a_sleeping_attacher_is_woken_and_removes_its_own_finalizer(world, cli, sandbox):
    staged = disks.stuck_detaching(world)
    sandbox.watch_audit(cli.audit_log)
    with sandbox.limited_to(rules("read", "repair")) as env:
        fixed = cli.fix(*staged.target, "--allow", "force-detach", env=env, expect=0)
    assert "wake-attacher" in actions(cli) and fixed.status("remove-finalizer") == "skipped"
    assert f"Pod db/{POD} " in " ".join(fixed.json["notes"])
    assert world.node_reports_attached(NEW_NODE, staged.disk)
    assert_served(world, staged)


def test_a_disk_that_was_freed_by_hand_still_needs_its_attacher_woken(world, cli):
    staged = disks.dangling(world)
    world.cloud.detach_directly(staged.disk, world.vm(OLD_NODE))
    cli.fix(*staged.target, expect=0)
    assert actions(cli) == ["wake-attacher"]
    assert_served(world, staged)


def test_a_wake_that_is_denied_is_skipped_with_a_note(aws, cli, sandbox):
    staged = disks.dangling(aws)
    unpatched = [rule for rule in rules("read", "repair") if rule["verbs"] != ["delete", "patch"]]
    with sandbox.limited_to(unpatched) as env:
        rehearsed = cli.fix(*staged.target, "--dry-run", env=env, expect=3)
        fixed = cli.fix(*staged.target, "--timeout", "3s", env=env, expect=5)
    assert (fixed.status("detach"), fixed.steps[2]["status"]) == ("done", "skipped")
    assert "wake-attacher was skipped" in str(fixed.json["notes"])
    assert rehearsed.status("detach") == "planned"


def test_the_attacher_is_woken_before_its_finalizer_is_removed(aws, cli):
    cli.fix(*disks.pv_gone(aws).target, expect=0)
    assert actions(cli) == ["wake-attacher", "remove-finalizer"]


def test_a_node_with_a_slow_clock_is_left_alone(aws, cli, no_changes):
    staged = disks.in_use_elsewhere(aws)
    with aws.pause_lock:
        aws.machines[OLD_NODE].clock_lag = 180
        aws.api.patch(
            "leases",
            f"kube-node-lease/{OLD_NODE}",
            spec={"renewTime": api_timestamp(True, ago=180)},
        )
    with no_changes():
        assert cli.fix(*staged.target, *EVERYTHING, expect=3).codes == ["in-use-elsewhere"]


def test_a_dead_node_that_nothing_has_marked_is_found_by_its_lease(aws, cli):
    staged = disks.dead_node(aws)
    aws.api.patch("leases", f"kube-node-lease/{OLD_NODE}", spec={"leaseDurationSeconds": 5})
    aws.api.set_status("nodes", OLD_NODE, conditions=[{"type": "Ready", "status": "True"}])
    assert [step["action"] for step in cli.diagnose(*staged.target, expect=3).steps] == [
        "wait-for-lease"
    ]
    cli.fix(*staged.target, "--allow", "evict", expect=0)
    assert_served(aws, staged)


def slow_down(sandbox, name, meanwhile=lambda: None, times=10**6, after=None):
    """Each reply to this call comes late, once the run has its lock.

    With `after`, only the first such reply after each call of that name does.
    """
    late, cues = [], []

    def hook(call):
        if call.name == after:
            cues.append(call)
        if after and not cues:
            return None
        locked = any(each.name == "create leases" for each in sandbox.wire.calls)
        if call.name != name or not locked or len(late) >= times or "fieldSelector" in call.detail:
            return None
        if any(each.write and each.service != "kubernetes" for each in sandbox.wire.calls):
            return None
        late.append(call)
        cues.clear()
        return DelayedReply(SLOW, meanwhile if len(late) == times else lambda: None)

    sandbox.wire.hooks.append(hook)
    return late


@pytest.mark.sweep
def test_three_hundred_locks_hold_over_a_slow_link(aws, cli, sandbox):
    disks.add_two_nodes(aws)
    holders = [f"holder-{index}" for index in range(15)]
    with aws.pause_lock:
        for name in holders:
            aws.add_node(name)
        volumes = [aws.add_volume(f"data-{index}") for index in range(300)]
        for index, volume in enumerate(volumes):
            aws.cloud.attach_directly(volume.disk, aws.vm(holders[index % len(holders)]))
            aws.cloud.disk_faults[volume.disk].needs_force = True
        aws.await_bound()
    sandbox.wire.latency["kubernetes"] = 0.25
    # Each lock must outlast its first thirty seconds, since the force comes after them.
    limits = ("--grace", "31s", "--timeout", "170s", "--max-volumes", "300")
    fixed = cli.fix("--allow", "force-detach", *limits, expect=0)
    assert len(fixed.findings) == 300 and fixed.status("force-detach") == "done"
    assert our_leases(aws) == []


def test_a_lock_of_the_first_release_excludes_this_one_and_has_the_same_shape(
    aws, cli, cloud_writes
):
    staged = disks.stuck_detaching(aws)
    # The first release's name for the lock: the start of the SHA-256 of the disk's id.
    digest = sha256(staged.disk.encode()).hexdigest()
    key = f"kube-system/volmedic-{digest[:20]}"
    theirs = {
        "holderIdentity": "0.1.0",
        "leaseDurationSeconds": 30,
        "renewTime": api_timestamp(True),
    }
    aws.api.create("leases", key, spec=theirs)
    assert "0.1.0 is working on it" in cli.fix(*staged.target, expect=4).reasons
    aws.api.delete("leases", key)
    cli.start_fix(*staged.target, "--grace", "50s")
    wait_until(cloud_writes, "the detach")
    assert aws.api.get("leases", key)["spec"].keys() == theirs.keys()


def test_every_disk_that_an_azure_update_takes_is_asked_about_and_recorded(azure, cli, sandbox):
    staged = vms.eight_disks(azure)
    sandbox.watch_audit(cli.audit_log)
    screen = cli.terminal("fix", "pvc", "data-0", *NOW)
    screen.confirm("")
    question = screen.text
    screen.press("y\r")
    assert screen.exit() == 0, screen.text
    ids = {volume.disk for volume in staged.volumes}
    assert all(disk.rsplit("/", 1)[1] in question for disk in ids - {staged.disk})
    detaches = [each for each in cli.records() if each.get("action") == "detach"]
    assert ids <= set(detaches[0]["touches"])
    assert {each["target"] for each in detaches if each.get("status") == "done"} == ids


NEW_PLAYBOOK = """
from playbooks.core.model.playbook import Playbook
from playbooks import catalogue
from playbooks.core.model.finding import Code, Finding, Severity
from playbooks.core.model.step import Progress, StepSubject, Wording
from playbooks.core.steps.base import WriteStep

class Shredded: ...

class Shred(WriteStep):
    action, subject = "shred", StepSubject("everything", "everything")
    def effect(self, survey): return Shredded()
    def progress(self, survey): return Progress.DUE
    def wording(self, survey): return Wording("Shred it.")

found = Finding(code=Code("shreddable"), severity=Severity.WARNING, summary="", steps=(Shred(),))
catalogue.PLAYBOOKS["shredder"] = Playbook("shredder", "", [lambda survey: [found]])
"""


def test_a_write_that_no_rule_knows_is_refused(aws, cli, no_changes):
    disks.add_two_nodes(aws)
    (cli.home / "sitecustomize.py").write_text(NEW_PLAYBOOK)
    cli.env["PYTHONPATH"] += f":{cli.home}"
    with no_changes():
        assert "Rule 13" in cli.fix(*EVERYTHING, expect=4).reasons


def test_the_last_node_of_a_zone_is_named_before_consent_and_explained_after(aws, cli):
    aws.add_node(OLD_NODE)
    aws.add_node(NEW_NODE, zone=aws.cloud.zones[1])
    staged = disks.unreachable_node(aws)
    screen = cli.terminal("fix", *staged.target, *NOW, *EVERYTHING)
    screen.answer("Type ", "")
    assert f"No other node in {aws.cloud.zones[0]}" in screen.text.rsplit("Stop the VM", 1)[1]
    screen.press("n\r")
    assert screen.exit() == 4
    text = cli("fix", *staged.target, *NOW, "--yes", *EVERYTHING, expect=3).out
    after = text.rsplit("CRITICAL", 1)[1]
    assert "zone-mismatch" in after and "still not running: db/postgres-0" in after


def test_a_chosen_playbook_says_what_the_others_found(aws, cli):
    staged = look_alikes.zone_mismatch(aws)
    said = cli("diagnose", *staged.target, *NOW, "--playbook", "stuck-disk", expect=0).text
    assert "other playbooks found zone-mismatch" in said and "Nothing wrong" not in said


@pytest.mark.parametrize("names", [["DescribeVolumes"], ["get pods", "list pods"]])
def test_credentials_that_stop_working_are_said_at_once(aws, cli, sandbox, cloud_writes, names):
    staged = disks.stuck_detaching(aws)
    running = cli.start_fix(*staged.target, "--grace", "10m", "--timeout", "15m")
    wait_until(cloud_writes, "the detach")
    for name in names:
        sandbox.wire.inject(name, Fault.DENY)
    assert cli.finish(running, 5).status("detach") == "failed"


def test_rights_in_one_namespace_still_show_the_pod_and_its_events(aws, cli, sandbox):
    disks.unexplained(aws)
    wait_until(lambda: "sulking" in json.dumps(aws.api.all("events")), "the event")
    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    with sandbox.limited_to([everything], namespace="db") as env:
        for target in (["pvc", CLAIM], ["pod", POD], []):
            result = cli.diagnose(*target, env=env, expect=3)
            assert "sulking" in result.findings[0]["summary"]
            assert "persistentvolumes could not be listed" in str(result.json["unchecked"])
        assert "volmedic doctor" not in cli("doctor", env=env, expect=4).text


def test_a_plan_without_the_wake_steps_still_applies(aws, cli):
    staged = disks.stuck_detaching(aws)
    cli.fix(*staged.target, "--save-plan", "plan.json", expect=3)
    plan = load(str(cli.home / "plan.json"))
    (sample,) = load(str(SAMPLES / "v1" / "plan.json")).findings
    (finding,) = plan.findings
    finding.steps = [step for step in finding.steps if step.action != "wake-attacher"]
    assert [(s.action, list(s.facts)) for s in finding.steps] == [
        (s.action, list(s.facts)) for s in sample.steps
    ]
    finding.digest = digest_of(plan.basis, finding)
    (cli.home / "plan.json").write_bytes(msgspec.json.encode(plan))
    cli("apply", "plan.json", "--yes", "--grace", "1s", "--allow", "force-detach", expect=0)
    assert_served(aws, staged)


@pytest.mark.parametrize("in_group", [True, False])
def test_a_spot_instance_that_cannot_stop_is_terminated(aws, cli, sandbox, no_changes, in_group):
    staged = disks.unreachable_node(aws)
    aws.cloud.make_spot(aws.vm(OLD_NODE), in_group)
    sandbox.watch_audit(cli.audit_log)
    refused = cli.fix(*staged.target, "--allow", "evict,stop-instance", expect=4)
    assert refused.status("terminate-instance") == "refused" and aws.cloud.is_running(
        aws.vm(OLD_NODE)
    )
    with no_changes():
        assert "name the node" in cli.fix(*EVERYTHING, expect=4).reasons
    fixed = cli.fix(*staged.target, "--allow", "evict,terminate-instance", expect=0)
    assert fixed.status("terminate-instance") == "done"
    assert_served(aws, staged)


def test_no_vm_is_terminated_with_a_disk_that_would_go_with_it(aws, cli, no_changes):
    staged = disks.spot_node_unreachable(aws)
    aws.cloud.delete_with_vm(staged.disk)
    with no_changes():
        assert "deleted with" in cli.fix(*staged.target, *EVERYTHING, expect=4).reasons


def test_a_managed_instance_is_not_stopped_and_the_way_on_is_said(aws, cli, no_changes):
    staged = disks.unreachable_node(aws)
    aws.cloud.make_managed(aws.vm(OLD_NODE))
    with no_changes():
        refused = cli.fix(
            *staged.target, "--allow", "evict,stop-instance,terminate-instance", expect=4
        )
    assert f"delete node {OLD_NODE}" in refused.findings[0]["advice"]


def test_an_update_that_has_no_time_and_never_ends_is_stuck(azure, cli):
    staged = vms.blocked_by_another_disk(azure)
    with azure.cloud.lock:
        azure.cloud.disk_faults[staged.unused_disk].detach_seconds = 600
        azure.cloud.begin_detach(azure.cloud.vms[azure.vm(NEW_NODE).lower()], [staged.unused_disk])
    assert cli.diagnose(*staged.target, expect=3).codes == ["vm-failed"]
    assert cli("diagnose", *staged.target, "-o", "json", expect=0).codes == ["unexplained"]


def test_an_attach_that_ends_behind_slow_reads_is_not_undone(aws, cli, sandbox, cloud_writes):
    staged = disks.stuck_attaching(aws)
    aws.cloud.disk_faults[staged.disk].mount_error = ""  # Mounted, and slow to start.

    def arrive():
        aws.cloud.set_state(staged.disk, "attached")
        aws.cloud.mounted.add((staged.disk, aws.vm(NEW_NODE)))
        aws.api.set_status(
            "volumeattachments", aws.attachments(NEW_NODE)[0]["metadata"]["name"], attached=True
        )

    slow_down(sandbox, "DescribeInstances", arrive, times=2, after="list persistentvolumes")
    cli.fix(*staged.target, expect=0)
    assert cloud_writes() == []


def test_the_wake_waits_for_another_update_of_the_pods_vm(azure, cli, sandbox):
    staged = disks.dangling(azure)

    def update_the_new_node(call):
        if call.service == "azure" and call.write:
            with azure.cloud.lock:
                azure.cloud.begin_update(
                    azure.cloud.vms[azure.vm(NEW_NODE).lower()], 23, lambda: None
                )

    sandbox.wire.hooks.append(update_the_new_node)
    assert cli.fix(*staged.target, expect=0).status("wake-attacher") == "done"


def test_an_idle_claims_disk_in_another_account_is_not_called_deleted(aws, cli):
    aws.add_node(OLD_NODE)
    aws.cloud.account = aws.cloud.other_account
    aws.add_node(NEW_NODE)
    aws.add_volume(CLAIM)
    aws.await_bound()
    result = cli.diagnose("pvc", CLAIM, expect=1)
    assert result.findings == [] and "another account" in str(result.json["unchecked"])
