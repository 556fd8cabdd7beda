"""The sources that a diagnosis reads only where a stage needs them, and can do without."""

import pytest

from runbooks.sandbox.api import ApiError, wait_until
from runbooks.sandbox.incidents import disks, drivers
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE
from runbooks.sandbox.wire import Fault
from tests.e2e.test_restored_disks import snapshot_of_a_lost_disk
from tests.harness import Cli, bare_environment

GROUP = "snapshot.storage.k8s.io"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
KINDS = {
    "volumesnapshots": ("VolumeSnapshot", "Namespaced"),
    "volumesnapshotcontents": ("VolumeSnapshotContent", "Cluster"),
    "volumesnapshotclasses": ("VolumeSnapshotClass", "Cluster"),
}
OPTIONAL = {"get pods/log", "list daemonsets", "list resourcequotas", "list volumesnapshotcontents"}


def answers(api, path):
    try:
        return bool(api.call("GET", path))
    except ApiError:
        return False


@pytest.fixture
def snapshot_api(aws):
    """The CRDs, and no controller."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for plural, (kind, scope) in KINDS.items():
        metadata = {
            "name": f"{plural}.{GROUP}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        }
        version = {"name": "v1", "served": True, "storage": True, "schema": schema}
        names = {"plural": plural, "kind": kind}
        spec = {"group": GROUP, "names": names, "scope": scope, "versions": [version]}
        aws.api.call("POST", CRDS, {"metadata": metadata, "spec": spec})
    wait_until(
        lambda: all(answers(aws.api, f"/apis/{GROUP}/v1/{each}") for each in KINDS), "the CRDs"
    )
    yield f"/apis/{GROUP}/v1"
    for plural in KINDS:
        aws.api.call("DELETE", f"{CRDS}/{plural}.{GROUP}")
    wait_until(
        lambda: not any(answers(aws.api, f"{CRDS}/{each}.{GROUP}") for each in KINDS), "them"
    )


def same_from_a_capture(cli, live, *target):
    cli("capture", *target, "--to", "capture.json", expect=0)
    nowhere = Cli(bare_environment(cli.home), cli.home)
    (saved,) = nowhere.diagnose("--from", "capture.json", expect=3).findings
    assert (saved["code"], saved["cause"]) == (live["code"], live["cause"])
    return (cli.home / "capture.json").read_text()


def test_a_healthy_claim_needs_few_and_is_told_what_was_checked(aws, cli, sandbox):
    disks.add_two_nodes(aws)
    disks.running_database(aws)
    said = " ".join(cli("diagnose", "pvc", CLAIM, expect=0).out.split())
    assert "snapshots and free space." in said and "Not checked" not in said
    assert OPTIONAL.isdisjoint(call.name for call in sandbox.wire.calls)

    for name in ("list volumesnapshots", "get nodes/proxy/stats/summary"):
        sandbox.wire.inject(name, Fault.DENY)
    said = " ".join(cli("diagnose", "pvc", CLAIM, expect=0).out.split())
    assert "Not checked: snapshots and free space." in said
    assert "read volumesnapshots" in said


def test_restore_finds_an_untagged_snapshot_through_its_volume_snapshot(aws, cli, snapshot_api):
    disks.running_database(aws)
    snapshot = snapshot_of_a_lost_disk(aws)
    words = ("restore", "pvc/gone", "--as", "gone", "-n", "db", "--dry-run")
    cli(*words, expect=1)
    volume_snapshot = {
        "kind": "VolumeSnapshot",
        "spec": {"source": {"persistentVolumeClaimName": "gone"}},
        "status": {"readyToUse": True, "boundVolumeSnapshotContentName": "daily"},
    }
    content = {"kind": "VolumeSnapshotContent", "status": {"snapshotHandle": snapshot}}
    common = {"apiVersion": f"{GROUP}/v1", "metadata": {"name": "daily"}}
    aws.api.call("POST", f"{snapshot_api}/namespaces/db/volumesnapshots", common | volume_snapshot)
    aws.api.call("POST", f"{snapshot_api}/volumesnapshotcontents", common | content)

    assert f"Restore {snapshot}" in cli(*words, expect=3).text


def test_a_snapshot_that_no_controller_takes_up(aws, cli, snapshot_api):
    disks.add_two_nodes(aws)
    disks.running_database(aws)
    snapshot = {
        "apiVersion": f"{GROUP}/v1",
        "kind": "VolumeSnapshot",
        "metadata": {"name": "daily"},
    }
    snapshot["spec"] = {"source": {"persistentVolumeClaimName": CLAIM}}
    aws.api.call("POST", f"{snapshot_api}/namespaces/db/volumesnapshots", snapshot)
    (found,) = cli.diagnose("pvc", CLAIM, expect=3).findings
    assert (found["code"], found["cause"]) == ("snapshot-stuck", "no-snapshot-controller")
    same_from_a_capture(cli, found, "pvc", CLAIM)


def test_the_drivers_log_names_what_the_attachment_does_not(aws, cli, sandbox):
    drivers.install_driver(aws)
    volume = aws.add_volume(CLAIM)
    aws.cloud.disk_faults[volume.disk].driver_error = "rpc error: code = Internal desc = it failed"
    aws.add_statefulset("postgres", NEW_NODE, volume.mount)
    aws.await_error(NEW_NODE, "attachError")
    sandbox.front.logs["driver"] = (
        f"E0114 03:10:00 could not attach {volume.disk}: CustomerKeyHasBeenRevoked\n"
        "E0114 03:10:01 could not attach vol-0ffffffffffffffff: another volume's business\n"
    )
    (found,) = cli.diagnose("pvc", CLAIM, expect=3).findings
    assert (found["code"], found["cause"]) == ("attach-failed", "denied-key")
    assert "another volume" not in same_from_a_capture(cli, found, "pvc", CLAIM)


def test_a_quota_keeps_a_statefulset_from_making_its_claim(aws, cli):
    disks.add_two_nodes(aws)
    none = {"persistentvolumeclaims": "0"}
    aws.api.create("resourcequotas", "db/none", spec={"hard": none})
    try:
        # Admission goes by the status, which a controller that the sandbox leaves out would set.
        aws.api.set_status("resourcequotas", "db/none", hard=none, used=none)
        labels, size = {"app": "pg"}, {"requests": {"storage": "1Gi"}}
        pod = {"containers": [{"name": "pg", "image": "pg"}]}
        claim = {"accessModes": ["ReadWriteOnce"], "resources": size}
        spec = {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        }
        aws.api.create("statefulsets", "db/pg", spec=spec)
        wait_until(lambda: "exceeded quota" in str(aws.api.all("events")), "the refusal")
        (found,) = cli.diagnose("pvc", "data-pg-0", expect=3).findings
        assert (found["code"], found["cause"]) == ("claim-unbound", "namespace-quota")
        same_from_a_capture(cli, found, "pvc", "data-pg-0")
    finally:
        aws.api.delete("resourcequotas", "db/none")


def test_a_crashing_containers_log_is_read_and_only_its_cause_is_kept(aws, cli, sandbox):
    disks.add_two_nodes(aws)
    disks.running_database(aws)
    container = aws.api.get("pods", "db/postgres-0")["spec"]["containers"][0]["name"]
    sandbox.front.logs[container] = (
        "customer Ada logged in\ncould not create directory: Permission denied password=hunter2\n"
    )
    crashed = {
        "name": container,
        "image": "postgres",
        "imageID": "",
        "ready": False,
        "restartCount": 3,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "reason": "Error"}},
    }
    unready = [{"type": "Ready", "status": "False"}]
    aws.api.set_status("pods", "db/postgres-0", conditions=unready, containerStatuses=[crashed])
    (found,) = cli.diagnose("pvc", CLAIM, expect=3).findings
    assert (found["code"], found["cause"]) == ("mount-failed", "not-writable")
    saved = same_from_a_capture(cli, found, "pvc", CLAIM)
    assert "Ada" not in saved and "hunter2" not in saved

    sandbox.wire.inject("get pods/log", Fault.DENY)
    (found,) = cli.diagnose("pvc", CLAIM, expect=0).findings
    assert "has not read its log" in found["summary"]


def test_a_budget_is_read_when_the_claims_node_is_being_drained(aws, cli):
    disks.add_two_nodes(aws)
    disks.running_database(aws)
    pod = aws.api.get("pods", "db/postgres-0")
    selector = {"matchLabels": {"app": pod["metadata"]["labels"]["app"]}}
    spec = {"selector": selector, "maxUnavailable": 0}
    aws.api.create("poddisruptionbudgets", "db/postgres", spec=spec)
    assert cli.diagnose("pvc", CLAIM, expect=0).findings == []
    aws.api.patch("nodes", pod["spec"]["nodeName"], spec={"unschedulable": True})
    (found,) = cli.diagnose("pvc", CLAIM, expect=3).findings
    assert (found["code"], found["cause"]) == ("drain-blocked", "budget-never-allows")
    same_from_a_capture(cli, found, "pvc", CLAIM)
