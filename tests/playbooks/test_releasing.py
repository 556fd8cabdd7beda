import pytest

from tests.playbooks.life import DATA, alarms, bound, released, running, terminating, verdicts
from tests.playbooks.scene_clouds import CLOUDS, ago
from tests.playbooks.scenes import metadata

PROTECTION = "kubernetes.io/pvc-protection"


@pytest.mark.parametrize(
    ("finalizer", "cause"),
    [
        (PROTECTION, "protection-not-lifted"),
        ("snapshot.storage.kubernetes.io/pvc-as-source-protection", "claim-held-by-snapshot"),
        ("provisioner.storage.kubernetes.io/cloning-protection", "claim-held-by-clone"),
        ("backup.example/hold", "foreign-finalizer"),
    ],
)
def test_who_holds_a_claim(finalizer, cause):
    scene = bound()
    terminating(scene.claim, finalizer)
    assert verdicts(scene) == [("delete-stuck", cause, "warning")]
    assert scene.plan() == ("delete-stuck", [])
    terminating(scene.claim, finalizer, since=ago(seconds=5))
    assert alarms(scene) == []


@pytest.mark.parametrize(
    "finalizer",
    [
        "snapshot.storage.kubernetes.io/pvc-as-source-protection",
        "provisioner.storage.kubernetes.io/cloning-protection",
    ],
)
def test_the_summary_lists_what_a_finalizer_waits_for(finalizer):
    scene = bound()
    terminating(scene.claim, finalizer)
    assert "none was found" in alarms(scene)[0]


def test_a_completed_pod_holds_a_claim_too():
    scene = bound()
    scene.pod("a", name="migrate")["status"]["phase"] = "Succeeded"
    terminating(scene.claim, PROTECTION)
    assert "migrate (Completed)" in alarms(scene)[0]


def test_a_bound_pv_that_is_being_deleted_is_a_warning_at_once():
    scene = running()
    terminating(scene.pv, "kubernetes.io/pv-protection", since=ago(seconds=5))
    assert verdicts(scene) == [("delete-stuck", "bound-pv-terminating", "warning")]


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_released_pvs_disk_is_given_time_to_go(cloud):
    assert alarms(released("Delete", ago(seconds=5), cloud)) == []
    assert verdicts(released("Delete", cloud=cloud)) == [("delete-stuck", None, "warning")]


def test_a_pv_whose_disk_has_gone_already():
    scene = released("Delete")
    del scene.volumes[scene.disk]
    scene.absent.append(scene.disk)
    assert verdicts(scene) == [("delete-stuck", "disk-already-gone", "warning")]


def test_retained_data_is_a_warning_only_once_its_name_is_taken():
    scene = released("Retain")
    assert verdicts(scene) == [("released-volume", "retained", "info")]
    scene.pv["metadata"]["name"] = "earlier"
    scene.add_volume(scene.disk, scene.cloud.tags_for("earlier"))
    scene.add_bound("data", "vol-0ffffffffffffffff")
    assert verdicts(scene, DATA) == [("released-volume", "data-left-behind", "warning")]


def test_the_old_pv_of_a_replacement_is_no_warning():
    scene = released("Retain")
    scene.pv["metadata"]["name"] = "earlier"
    scene.pv["spec"]["claimRef"]["uid"] = "first"
    scene.add_volume(scene.disk, scene.cloud.tags_for("earlier"))
    new_pv = scene.add_bound("data", "vol-0ffffffffffffffff")
    (claim,) = scene.objects["persistentvolumeclaims"]

    claim["metadata"]["annotations"] = {"volmedic/replaced-claim-uid": "first"}
    assert verdicts(scene, DATA) == [("released-volume", "replaced", "info")]
    claim["metadata"]["annotations"] = {"volmedic/replaced-claim-uid": "second"}
    assert verdicts(scene, DATA) == [("released-volume", "data-left-behind", "warning")]
    record = '{"claimUid": "first", "oldPv": "earlier", "hadPods": true}'
    new_pv["metadata"]["annotations"] = {"volmedic/replaces": record}
    assert verdicts(scene, DATA) == [("released-volume", "replaced", "info")]


def test_a_released_pv_that_would_take_a_live_disk_with_it():
    scene = running()
    old = {"metadata": metadata("old"), "status": {"phase": "Released"}}
    scene.add("persistentvolumes", old | {"spec": scene.pv["spec"] | {"claimRef": None}})
    (finding,) = scene.findings()
    assert (finding.cause, finding.severity) == ("disk-shared-with-another-pv", "critical")
    assert finding.advice.commands[0].words[:4] == ("kubectl", "patch", "pv", "old")


def test_pods_that_were_not_read_are_not_taken_for_none():
    scene = bound()
    scene.covered.remove("pods")
    terminating(scene.claim, PROTECTION)
    assert verdicts(scene) == [("delete-stuck", "claim-held-by-pod", "warning")]


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_provisioned_pv_whose_claim_ref_was_cleared_is_never_reclaimed(cloud):
    scene = released("Delete", cloud=cloud)
    del scene.pv["spec"]["claimRef"]
    scene.pv["status"]["phase"] = "Available"
    assert verdicts(scene) == [("delete-stuck", "claim-ref-cleared", "info")]
    about = {"kind": "PersistentVolume", "name": scene.pv["metadata"]["name"]}
    failed = {"reason": "VolumeFailedDelete", "message": "is still attached to node node-a"}
    when = {"type": "Warning", "lastTimestamp": ago(minutes=1)}
    scene.add(
        "events", {"metadata": metadata("e", "default"), "involvedObject": about} | failed | when
    )
    assert verdicts(scene) == [("delete-stuck", "claim-ref-cleared", "warning")]
    scene.pv["metadata"]["annotations"] = {}  # Made by hand, and waiting for its claim.
    assert verdicts(scene) == []
