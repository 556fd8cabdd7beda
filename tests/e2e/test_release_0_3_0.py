"""Everything that release 0.3.0 stored still opens, and its plans still apply."""

import pytest

from cloud import snapshot_tags
from playbooks.core.model.policy import Policy
from playbooks.core.model.replacement import ReplacementRecord
from playbooks.core.model.target import Target
from playbooks.planners.restore.request import RestoreRequest
from runbooks.engine.gather.saved import survey_from_files
from runbooks.engine.saved_plans import plan_file as plans
from runbooks.sandbox.incidents import disks
from tests.e2e.test_release_0_2_0 import in_this_world, upload_records
from tests.harness import SAMPLES

RELEASE = SAMPLES / "0.3.0"
LOG = ("--audit-log", RELEASE / "audit.jsonl")


def survey_of(name):
    return survey_from_files([str(RELEASE / name)], Target(), Policy(), ())


def test_the_audit_log_verifies_and_tells_what_was_done(offline):
    offline("audit", "verify", *LOG, expect=0)
    runs = [each["run"] for each in offline("audit", "list", *LOG, "-o", "json").json["runs"]]
    timeline = offline("audit", "show", *runs, *LOG, "--details", expect=0).out
    for action in ("snapshot", "force-detach", "delete-claim", "create-pv"):
        assert action in timeline


def test_a_capture_opens_with_the_configuration(offline):
    words = ("--from", RELEASE / "capture-replaced.json", "--config", RELEASE / "config.toml")
    result = offline("diagnose", *words, "-o", "json", expect=0)
    assert result.codes == ["released-volume"] and result.json["unchecked"] == []


@pytest.mark.parametrize(
    ("name", "cloud", "was_attached", "was_moved"),
    [
        ("capture-snapshot-first.json", "aws", True, False),
        ("capture-moved.json", "azure", True, True),
    ],
)
def test_the_tags_of_a_snapshot_are_understood(name, cloud, was_attached, was_moved):
    (snapshot,) = survey_of(name).cloud_views[cloud].snapshots
    assert snapshot_tags.disk_settings(snapshot)
    assert snapshot_tags.was_taken_while_attached(snapshot) == was_attached
    assert (snapshot_tags.MOVE_TAG in snapshot.tags) == was_moved


def test_the_annotations_of_a_replacement_are_understood():
    inventory = survey_of("replaced-objects.json").inventory
    claim = inventory.claims["db/data-pg-1"]
    pv = inventory.pvs[claim.spec.volume_name]
    record = ReplacementRecord.on(pv)
    assert record.claim_uid == claim.metadata.annotations.replaced_claim_uid
    assert record.expects_pod and record.labels["team"] == "payments"
    assert inventory.pvs[record.old_pv].status.phase == "Released"
    request = RestoreRequest.decode(pv.metadata.annotations.restore_request)
    assert request.replaces and request.snapshot.id == pv.metadata.annotations.restored_from


def test_the_plan_of_a_replacement_has_its_request():
    plan = plans.load(str(RELEASE / "plan-replace.json"))
    (finding,) = plan.findings
    assert plans.digest_of(plan.basis, finding) == finding.digest
    request = RestoreRequest.decode(finding.steps[0].facts["request"])
    assert (request.claim, request.fs_type, request.disk_type) == ("db/data-pg-1", "ext4", "gp3")


def test_the_records_in_the_cluster_match_the_audit_log(aws, cli):
    upload_records(RELEASE, aws)
    assert "Compared 4 runs" in cli("audit", "verify", "--cluster", *LOG, expect=0).text


def test_a_plan_still_applies_with_the_same_permission(aws, cli):
    staged = disks.dead_node(aws)
    plan = in_this_world(RELEASE / "plan-dead-node.json", aws, staged)
    (cli.home / "plan.json").write_bytes(plan)
    cli("apply", "plan.json", "--yes", "--allow", "evict", expect=0)
    aws.await_running(disks.POD, disks.NEW_NODE)
