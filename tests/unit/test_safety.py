"""Each step is planned while it is safe; then the world changes, and the rules are asked."""

from datetime import timedelta

import pytest

from playbooks.safety import judge
from playbooks.safety.verdicts import Moment
from playbooks.steps.machines import StartInstance
from tests.unit.scenes import DISK, VMS, Scene


def ask(step, scene, earlier=None, gentle_for=timedelta(hours=1)):
    fresh = scene.survey()
    return judge(step, Moment(fresh, earlier or fresh, gentle_for))


def broken(step, scene):
    return {refusal.rule for refusal in ask(step, scene).refusals}


def dangling():
    scene = Scene().hold("a")
    return scene, scene.step("detach")


def lingering():
    scene = Scene()
    scene.attachment("a", deleting=True)
    return scene, scene.step("remove-finalizer")


def test_a_safe_detach_needs_nothing():
    scene, step = dangling()
    judgement = ask(step, scene)
    assert (judgement.needs, judgement.refusals, judgement.delays) == ((), (), ())


@pytest.mark.parametrize(
    "vouch", [lambda s: s.pod("a"), lambda s: s.pod("a", running=True), lambda s: s.in_use("a")]
)
def test_rule_1_a_node_that_vouches_keeps_its_disk(vouch):
    scene, step = dangling()
    vouch(scene)
    assert broken(step, scene) == {1}


def test_rule_1_a_disk_still_attaching_may_go_unless_a_pod_runs_on_it():
    scene = Scene().hold("a", "attaching").in_use("a")
    pod = scene.pod("a")
    step = scene.step("detach")
    assert broken(step, scene) == set()
    pod["status"]["phase"] = "Running"
    assert broken(step, scene) == {1}


@pytest.mark.parametrize("action", ["force-delete-pod", "release-disks"])
def test_rule_1_a_node_that_comes_back_is_not_overridden(action):
    def scene():
        built = Scene().hold("a").in_use("a")
        built.pod("a", running=True, deleting=True)
        return built

    assert broken(scene().unready("a").power("a", "stopped").step(action), scene()) == {1}


@pytest.mark.parametrize(
    ("change", "needs"),
    [
        (lambda s: s.unready("a"), ("unfenced",)),
        (lambda s: s.silent("a"), ("unfenced",)),
        (lambda s: s.unready("a").power("a", "stopping"), ("unfenced",)),
        (lambda s: s.hold("a", "busy"), ("unfenced",)),
        (lambda s: s.hold("a", "a-state-of-the-future"), ("unfenced",)),
        (lambda s: s.objects["nodes"].pop(0), ("unfenced",)),
        (lambda s: s.unready("a").power("a", "stopped"), ()),
    ],
)
def test_rule_2_a_possible_writer_needs_unfenced(change, needs):
    scene, step = dangling()
    change(scene)
    assert ask(step, scene).needs == needs


def test_rule_2_only_unready_workers_are_stopped():
    scene = Scene().hold("a").unready("a")
    step = scene.step("stop-instance")
    assert broken(step, scene) == set()
    assert broken(step, Scene()) == {2}
    scene.nodes["a"]["spec"]["taints"] = [{"key": "node-role.kubernetes.io/master"}]
    assert broken(step, scene) == {2}
    scene.objects["nodes"].pop(0)
    assert broken(step, scene) == {2}


def test_rule_2_a_vm_is_not_started_with_a_disk_that_has_moved_on():
    scene = Scene().hold("a").unready("a")
    step = StartInstance(scene.step("stop-instance").place)
    assert broken(step, scene.power("a", "stopped")) == set()
    scene.pod("b")
    assert broken(step, scene) == {2}


def test_rule_3_a_root_disk_stays_even_on_a_stopped_vm():
    scene = Scene().hold("a", device="/dev/xvda").unready("a").power("a", "stopped")
    assert broken(scene.step("detach"), scene) == {3}


def test_rule_3_a_disk_that_nothing_names_stays():
    scene, step = dangling()
    scene.objects["persistentvolumes"].clear()
    assert broken(step, scene) == {3}


@pytest.mark.parametrize(("seconds", "rules"), [(None, [4]), (59, [4]), (60, [])])
def test_rule_4_force_waits_for_the_grace(seconds, rules):
    scene = Scene().hold("a", "detaching")
    spent = seconds and timedelta(seconds=seconds)
    assert [
        each.rule for each in ask(scene.step("force-detach"), scene, None, spent).delays
    ] == rules


@pytest.mark.parametrize("state", ["attaching", "attached", "detaching", "busy", None])
def test_rule_5_the_finalizer_goes_only_once_the_disk_is_off(state):
    scene, step = lingering()
    if state:
        scene.hold("a", state)
    assert broken(step, scene) == ({5} if state else set())


def test_rule_5_a_reused_node_name_does_not_hide_the_old_vm():
    scene = Scene()
    annotations = scene.attachment("a", deleting=True)["metadata"]["annotations"]
    annotations["csi.alpha.kubernetes.io/node-id"] = VMS["outside"]
    step = scene.step("remove-finalizer")
    assert broken(step, scene.hold("outside")) == {5}


@pytest.mark.parametrize(
    ("disk", "tags", "rules"),
    [
        (DISK, {"Name": "static"}, {5}),  # found by the attachment's name
        ("vol-00000001", {}, {5}),
        ("vol-00000001", {"CSIVolumeName": "pvc-uid-data"}, {5}),
        ("vol-00000001", {"k8s.io/etcd/main": "a"}, set()),
    ],
)
def test_rule_5_without_its_pv_each_disk_must_be_accounted_for(disk, tags, rules):
    scene = Scene()
    scene.attachment("a", deleting=True)
    scene.objects["persistentvolumes"].clear()
    scene.add_volume(disk, tags)
    scene.hold("a", disk=disk)
    assert broken(scene.step("remove-finalizer"), scene) == rules


@pytest.mark.parametrize(
    "blind",
    [
        lambda s: s.covered.remove("pods"),
        lambda s: s.covered.remove("leases"),
        lambda s: s.volumes.clear(),
        lambda s: s.instances.clear(),
    ],
)
@pytest.mark.parametrize("planned", [dangling, lingering])
def test_rule_7_what_was_not_read_forbids_the_step(planned, blind):
    scene, step = planned()
    blind(scene)
    assert broken(step, scene) == {7}


def test_rule_7_unread_nodes_do_not_make_a_vm_a_stranger():
    scene = Scene().hold("a").in_use("a").unready("a")
    step = scene.step("stop-instance")
    scene.objects["nodes"].clear()
    scene.covered.remove("nodes")
    assert broken(step, scene) == {7}


def test_rule_7_absence_needs_two_reads():
    scene, step = lingering()
    assert ask(step, scene).delays == ()
    assert [each.rule for each in ask(step, scene, Scene().hold("a").survey()).delays] == [7]


def test_rule_8_a_node_of_the_same_name_is_another_machine():
    scene, step = dangling()
    scene.nodes["a"]["metadata"]["uid"] = "new"
    assert broken(step, scene) == {8}
