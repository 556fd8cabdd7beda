import pytest

from cloud.aws import ids
from tests.playbooks.scene_clouds import CLOUDS, ago
from tests.playbooks.scenes import DISK, Scene

DETACH = ["detach", "force-detach"]
REMOVE = ["remove-attachment", "wake-attacher", "remove-finalizer"]
DELIVER = ["wake-attacher", "wait-for-attach"]


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_disk_in_use_and_a_free_one_are_healthy(cloud):
    scene = Scene(cloud)
    assert scene.findings() == []
    scene.hold("a").in_use("a").attachment("a")
    scene.pod("a", running=True)
    assert scene.findings() == []


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_dead_node_is_fenced_before_anything_is_released(cloud):
    scene = Scene(cloud).hold("a").in_use("a").unready("a")
    scene.attachment("a")
    scene.pod("a", running=True, deleting=True)
    release = ["force-delete-pod", "release-disks", *DETACH, *REMOVE]
    waits = ["wait-for-pod", *DELIVER]
    assert scene.plan() == ("stuck-attachment", ["stop-instance", *release, *waits])
    assert scene.power("a", "stopped").plan() == ("stuck-attachment", [*release, *waits])


@pytest.mark.parametrize("cloud", CLOUDS)
def test_a_control_plane_node_is_never_offered_for_stopping(cloud):
    scene = Scene(cloud).hold("a").unready("a")
    scene.nodes["a"]["metadata"]["labels"]["node-role.kubernetes.io/control-plane"] = ""
    assert scene.plan() == ("stuck-attachment", [*DETACH, *DELIVER])


def test_releasing_a_pod_takes_all_its_disks_and_no_others():
    scene = Scene().hold("a").in_use("a").unready("a").power("a", "stopped")
    for claim, disk in (("wal", "vol-00000001"), ("other", "vol-00000002")):
        scene.add_bound(claim, disk)
    pod = scene.pod("a", running=True, deleting=True)
    pod["spec"]["volumes"].append({"persistentVolumeClaim": {"claimName": "wal"}})
    assert [disk.id for disk in scene.step("release-disks").disks] == [DISK, "vol-00000001"]


@pytest.mark.parametrize("spelling", ["aws://eu-west-1a/{}", "aws:///{}", "{}"])
def test_an_unmigrated_in_tree_volume_has_no_attachment_object(spelling):
    written = spelling.format(DISK)
    scene = Scene().hold("a").in_use("a", f"kubernetes.io/aws-ebs/{written}")
    del scene.pv["spec"]["csi"]
    scene.pv["spec"]["awsElasticBlockStore"] = {"volumeID": written}
    scene.nodes["a"]["status"]["volumesAttached"] = [{"name": f"kubernetes.io/aws-ebs/{written}"}]
    scene.pod("b")
    assert scene.plan() == ("unmount-stuck", [])
    scene.unready("a").power("a", "stopped")
    assert scene.plan() == ("stuck-attachment", ["release-disks", *DETACH, *DELIVER])


def test_a_second_pv_for_the_same_disk_counts_as_use():
    scene = Scene()
    scene.add_bound("alias", DISK)
    scene.hold("a").pod(
        "a", True, "reader", volume={"persistentVolumeClaim": {"claimName": "alias"}}
    )
    scene.pod("b")
    assert scene.plan() == ("in-use-elsewhere", [])


def test_a_node_with_no_provider_id_is_still_matched_through_its_attachment():
    scene = Scene().hold("a").in_use("a")
    scene.nodes["a"]["spec"] = {}
    scene.attachment("a")
    scene.pod("a", running=True)
    assert scene.findings() == []


def test_a_phantom_is_not_evicted_while_the_driver_could_not_attach_it_again():
    scene = Scene()
    scene.attachment("a")
    scene.pod("a")
    assert scene.plan()[0] == "phantom-attachment"
    scene.driver_pod(ready=False)
    assert scene.plan() == ("driver-down", [])


def test_an_attach_asked_for_just_now_is_in_progress_however_long_the_pod_waited():
    scene = Scene()
    scene.pod("b")
    attachment = scene.attachment("b", attached=False)
    assert scene.plan() == ("unexplained", [])
    attachment["metadata"]["creationTimestamp"] = ago(seconds=5)
    assert scene.plan() == ("unexplained", ["wait"])


def test_a_multi_attach_volume_may_be_on_several_machines():
    scene = Scene().hold("a").hold("b").hold("outside")
    scene.volumes[DISK]["MultiAttachEnabled"] = True
    scene.pv["spec"]["accessModes"] = ["ReadWriteMany"]
    scene.attachment("a")
    scene.pod("a", running=True)
    assert [finding.node for finding in scene.findings()] == ["b"]


def test_the_two_cloud_views_must_agree_before_a_disk_counts_as_off():
    scene = Scene().hold("a")
    scene.attachment("a")
    scene.volumes[DISK]["Attachments"] = []
    assert scene.plan()[0] == "stuck-attachment"


@pytest.mark.parametrize(
    ("text", "instance"),
    [
        ("aws:///eu-west-1a/i-0123abcd", "i-0123abcd"),
        ("aws:////i-0123456789abcdef0", "i-0123456789abcdef0"),
        ("i-0123abcd", "i-0123abcd"),
        ("aws:///eu-west-1a/fargate-ip-10-0-0-1", None),
    ],
)
def test_provider_ids(text, instance):
    assert getattr(ids.vm(text), "id", None) == instance


def test_regions_of_local_and_government_zones():
    zones = ["eu-west-1a", "us-west-2-lax-1a", "us-gov-east-1b"]
    assert list(map(ids.region_of, zones)) == ["eu-west-1", "us-west-2", "us-gov-east-1"]


def test_fix_waits_for_a_controller_manager_that_has_yet_to_list_the_disk():
    scene = Scene().hold("a")
    scene.pod("a")
    scene.attachment("a")
    assert scene.plan() == ("unexplained", ["wait-for-attach"])


def test_a_lingering_attachment_says_what_became_of_its_node():
    scene = Scene()
    scene.attachment("a")
    scene.pod("b")
    scene.objects["nodes"].remove(scene.nodes["a"])
    (finding,) = scene.findings()
    assert "Node was deleted" in finding.summary
    del scene.instances[scene.vms["a"]]
    scene.absent.append(scene.vms["a"])
    (finding,) = scene.findings()
    assert "no longer exists" in finding.summary
