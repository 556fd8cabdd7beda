"""Advice, followed against the real controllers."""

import shlex
import subprocess

from runbooks.sandbox import replicated
from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import disks


def test_the_printed_eviction_works_and_is_withheld_under_a_budget(aws, cli):
    staged = disks.in_use_elsewhere(aws)
    command = cli.diagnose(*staged.target, expect=3).findings[0]["advice"].splitlines()[-1]
    assert "/eviction" in command and "--context" in command
    dry_run = command.replace("/eviction", "/eviction?dryRun=All")
    subprocess.run(["sh", "-c", dry_run], env=cli.env, check=True)

    aws.api.create("poddisruptionbudgets", "db/all", spec={"selector": {}, "minAvailable": 9})
    advice = cli.diagnose(*staged.target, expect=3).findings[0]["advice"]
    assert "/eviction" not in advice and "PodDisruptionBudget db/all" in advice


def test_the_note_after_a_restore_replaces_a_replicas_claim_without_scaling(aws, cli):
    disks.add_two_nodes(aws)
    volumes = replicated.run_statefulset(
        aws,
        "pg",
        2,
        pv={"persistentVolumeReclaimPolicy": "Delete"},
        persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"},
    )
    snapshot = aws.cloud.add_snapshot(volumes[0].disk)
    words = ("restore", snapshot, "--as", "yesterday", "-n", "db", "--yes", "-o", "json")
    notes = cli(*words, expect=0).json["notes"]
    (note,) = (each for each in notes if "StatefulSet's claim" in each)

    cli(*shlex.split(note.split("`")[1])[1:], "--yes", "--allow", "replace-claim,evict", expect=0)

    assert aws.api.get("statefulsets", "db/pg")["metadata"]["generation"] == 1
    assert {each.disk for each in volumes} < set(aws.cloud.disks())


def test_advice_for_one_target_protects_the_pods_other_claim(aws, cli):
    disks.add_two_nodes(aws)
    data = aws.add_volume("data")
    wal = aws.add_volume("wal", persistentVolumeReclaimPolicy="Delete")
    aws.add_statefulset("postgres", disks.OLD_NODE, data.mount, wal.mount)
    aws.await_running(disks.POD, disks.OLD_NODE)
    aws.add_pod("other", disks.NEW_NODE, data.mount)
    aws.await_waiting("other", disks.NEW_NODE)
    aws.api.delete("persistentvolumeclaims", "db/wal")

    def advice_for(*target):
        findings = cli.diagnose(*target).findings
        return next(each["advice"] for each in findings if each["code"] == "in-use-elsewhere")

    for advice in (advice_for("pvc", "data"), advice_for("pod", "other")):
        assert advice.index(f"patch pv {wal.pv}") < advice.index("/eviction")

    for node in (disks.OLD_NODE, disks.NEW_NODE):
        aws.api.patch("nodes", node, spec={"taints": [{"key": "gpu", "effect": "NoSchedule"}]})
    advice = advice_for("pvc", "data")
    assert "no node could" in advice and "/eviction" not in advice


def test_the_advice_for_data_left_behind_brings_it_back_and_keeps_every_disk(aws, cli):
    disks.add_two_nodes(aws)
    volumes = replicated.run_statefulset(
        aws,
        "pg",
        2,
        pv={"persistentVolumeReclaimPolicy": "Delete"},
        persistentVolumeClaimRetentionPolicy={"whenScaled": "Delete"},
    )
    disk = aws.cloud.add_disk(aws.cloud.tags_for("pvc-old", "db/data-pg-0", in_tree=False))
    earlier_claim = {"namespace": "db", "name": "data-pg-0", "uid": "an-earlier-one"}
    aws.add_pv(
        "pvc-old",
        aws.csi_source(disk),
        persistentVolumeReclaimPolicy="Retain",
        claimRef=earlier_claim,
        storageClassName="growable",
    )

    def is_released():
        return aws.api.get("persistentvolumes", "pvc-old")["status"]["phase"] == "Released"

    wait_until(is_released, "the old PV to be released")
    findings = cli.diagnose("pvc", "data-pg-0").findings
    (advice,) = (each["advice"] for each in findings if each["cause"] == "data-left-behind")

    words = shlex.split(advice.splitlines()[-1])[1:]
    cli(*words, "--yes", "--allow", "replace-claim,evict", expect=0)

    assert aws.api.get("persistentvolumeclaims", "db/data-pg-0")["spec"]["volumeName"] == "pvc-old"
    assert {each.disk for each in volumes} < set(aws.cloud.disks())


def test_no_secret_in_the_text_of_about_is_printed_or_recorded(aws, cli):
    disks.stuck_detaching(aws)
    text = f"persistentvolumeclaim db/{disks.CLAIM} is stuck, and the password is hunter2"
    for about in (("--about", text), (f"--about={text}",)):
        result = cli.fix(*about, "--grace", "1s", "--timeout", "4s")
        assert "hunter2" not in result.out + result.err
    recorded = cli.audit_log.read_text()
    assert f"--about=pvc db/{disks.CLAIM}" in recorded and "hunter2" not in recorded
