"""Everything that release 0.2.0 stored still opens, and its plans still apply."""

import json
import shutil

import msgspec
import pytest

from playbooks.core.model.policy import Policy
from playbooks.core.model.target import Target
from playbooks.planners.restore.request import RestoreRequest
from playbooks.planners.restore.sources import plan_for
from runbooks.audit.backups import Backups
from runbooks.engine.gather.saved import survey_from_files
from runbooks.engine.saved_plans import plan_file as plans
from runbooks.sandbox.incidents import claims, disks
from tests.e2e.test_shared_record import OURS, STORE
from tests.harness import NOW, SAMPLES

RELEASE = SAMPLES / "0.2.0"
LOG = ("--audit-log", RELEASE / "audit.jsonl")
PLANS = {
    "plan-resize.json": (claims.resize_needs_restart, "evict"),
    "plan-grow.json": (claims.full_volume, "grow-volume"),
    "plan-dead-node.json": (disks.dead_node, "evict"),
}


def test_the_audit_log_verifies_and_each_run_has_an_incident_note(offline):
    offline("audit", "verify", *LOG, expect=0)
    runs = offline("audit", "list", *LOG, "-o", "json", expect=0).json["runs"]
    notes = "".join(
        offline("audit", "show", each["run"], *LOG, "-o", "markdown", expect=0).out
        for each in runs
        if not each["dry_run"]
    )
    for action in ("delete-pod", "grow-volume", "force-delete-pod", "delete-volume"):
        assert f"| {action} " in notes


def test_the_backups_that_a_gate_change_names_can_be_read(offline):
    shutil.copytree(RELEASE, offline.audit_log.parent)
    last = [each for each in offline.records() if each["event"] == "step-started"][-1]
    backups = Backups(offline.audit_log)
    kept = [backups.fetch(path.stem) for path in (RELEASE / "backups").iterdir()]
    assert (SAMPLES / "gates" / "kops.spec.yaml").read_bytes() in kept
    assert {path.stem for path in (RELEASE / "backups").iterdir()} <= set(last["prior"].values())


@pytest.mark.parametrize(
    ("name", "code"),
    [("capture-resize.json", "resize-stuck"), ("capture-full.json", "volume-full")],
)
def test_a_capture_opens_with_the_configuration(offline, name, code):
    words = ("--from", RELEASE / name, "--config", RELEASE / "config.toml")
    result = offline("diagnose", *NOW, *words, "-o", "json", expect=3)
    assert result.codes == [code] and result.json["unchecked"] == []
    assert ("Tell the DBA" in result.out) == (code == "resize-stuck")


@pytest.mark.parametrize(("cloud", "setting"), [("aws", "KmsKeyId"), ("azure", "PremiumV2_LRS")])
def test_the_tags_of_a_snapshot_are_enough_to_restore_its_disk(cloud, setting):
    survey = survey_from_files(
        [str(RELEASE / f"capture-snapshot-{cloud}.json")], Target(), Policy(), ()
    )
    (snapshot,) = survey.cloud_views[cloud].snapshots
    work = plan_for(survey, RestoreRequest(claim="db/back", snapshot=snapshot.ref)).restoration
    assert setting in str(work.disk_settings) and work.layout.size == 100 * 2**30
    assert snapshot.tags["volmedic-cluster"]


def upload_records(release, world):
    world.api.call("DELETE", OURS)
    for config_map in json.loads((release / "cluster-records.json").read_text())["items"]:
        del config_map["metadata"]["resourceVersion"]
        world.api.call("POST", STORE, config_map)


def test_the_records_in_the_cluster_match_the_audit_log(aws, cli):
    upload_records(RELEASE, aws)
    verified = cli("audit", "verify", "--cluster", *LOG, expect=0)
    assert "Compared 5 runs" in verified.text


def in_this_world(path, world, staged):
    """The saved plan, with the random ids of its sandbox replaced by the ids of this one."""
    plan = plans.load(str(path))
    (finding,) = plan.findings
    assert plans.digest_of(plan.basis, finding) == finding.digest
    (attachment,) = world.attachments(disks.OLD_NODE)
    objects = {
        "node uid": world.api.get("nodes", disks.OLD_NODE),
        "pod uid": world.pod(disks.POD),
        "claim uid": claims.read_claim(world),
        "attachment uid": attachment,
    }
    facts = {key: item["metadata"]["uid"] for key, item in objects.items()}
    facts["vm"] = world.vm(disks.OLD_NODE)
    new_ids = {
        finding.pv: staged.volumes[0].pv,
        finding.volume: staged.disk,
        plan.basis.cluster: world.api.get("namespaces", "kube-system")["metadata"]["uid"],
    }
    for step in finding.steps:
        new_ids |= {step.facts[key]: facts[key] for key in facts.keys() & step.facts.keys()}
        if "attachment uid" in step.facts:
            new_ids[step.target] = attachment["metadata"]["name"]
    text = path.read_text()
    for old, new in new_ids.items():
        text = text.replace(old, new)
    moved = msgspec.json.decode(text, type=plans.Plan)
    moved.findings[0].digest = plans.digest_of(moved.basis, moved.findings[0])
    return plans.encode(moved)


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_still_applies_with_the_same_permission(aws, cli, name):
    stage, permission = PLANS[name]
    staged = stage(aws)
    (cli.home / name).write_bytes(in_this_world(RELEASE / name, aws, staged))

    applied = cli("apply", name, "--yes", "--allow", permission, "-o", "json", expect=0)

    assert [finding["resolved"] for finding in applied.findings] == [True]
    aws.await_running(disks.POD, staged.expected_node_by_pod[disks.POD])
    size = aws.kubelets.filesystems.by_disk[staged.disk].size_gib
    assert size == (100 if stage is disks.dead_node else claims.LARGER_GIB)
