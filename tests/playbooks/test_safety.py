"""Each step is planned while it is safe; then the world changes, and the rules are asked."""

from dataclasses import replace
from datetime import timedelta

import pytest

from playbooks.core.safety import judge
from playbooks.core.safety.verdicts import RuleContext
from playbooks.core.steps.machines import StartInstance, TerminateInstance
from tests.playbooks.scenes import DISK, VMS, Scene


def ask(step, scene, earlier=None, ordinary_step_age=timedelta(hours=1)):
    fresh = scene.survey()
    a_while_ago = replace(earlier or fresh, ended_at=fresh.ended_at - 5)
    return judge(step.effect(fresh), RuleContext(fresh, [a_while_ago], ordinary_step_age))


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
    assert (judgement.required_permissions, judgement.refusals, judgement.delays) == ((), (), ())


@pytest.mark.parametrize(
    "use_disk", [lambda s: s.pod("a"), lambda s: s.pod("a", running=True), lambda s: s.in_use("a")]
)
def test_rule_1_a_healthy_node_keeps_a_disk_that_it_uses(use_disk):
    scene, step = dangling()
    use_disk(scene)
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
    assert ask(step, scene).required_permissions == needs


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
    step = StartInstance(scene.step("stop-instance").machine)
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


@pytest.mark.parametrize(("apart", "rules"), [(0, [7]), (1, [7]), (3, [])])
def test_rule_7_two_reads_are_two_only_when_some_seconds_apart(apart, rules):
    scene, step = lingering()
    fresh = scene.survey()
    context = RuleContext(fresh, [replace(fresh, ended_at=-apart)], timedelta(hours=1))
    assert [each.rule for each in judge(step.effect(fresh), context).delays] == rules


def test_rule_7_an_object_that_cannot_be_decoded_forbids_only_what_it_names():
    def refusals(*mentions):
        scene, step = dangling()
        odd = {"resource": "pods", "key": "db/odd", "reason": "bad", "mentions": mentions}
        scene.objects["unreadable"] = [odd]
        return broken(step, scene)

    assert (refusals("data", "a"), refusals("another", "a")) == ({7}, set())


def dead_node(scene=None):
    scene = (scene or Scene()).in_use("a").unready("a")
    scene.attachment("a")
    scene.pod("a", running=True, deleting=True)
    return scene


def test_rule_1_a_slow_clock_is_no_reason_to_stop_a_node():
    step = dead_node().hold("a").step("stop-instance")
    assert broken(step, Scene().hold("a").old_lease("a")) == {2}
    assert broken(step, Scene().hold("a").silent("a")) == set()


def test_rule_1_a_node_whose_lease_moves_again_is_not_stopped():
    scene = dead_node().hold("a")
    step = scene.step("stop-instance")
    assert broken(step, scene.renewing("a")) == {1}
    scene.nodes["a"]["status"]["conditions"][0]["status"] = "False"
    assert broken(step, scene) == {1} and scene.plan() == ("stuck-attachment", [])


@pytest.mark.parametrize("action", ["force-delete-pod", "release-disks"])
def test_rule_1_a_kubelet_that_renews_outranks_the_cloud(action):
    scene = dead_node().power("a", "stopped")
    step = scene.step(action)
    assert broken(step, scene) == set()
    assert broken(step, scene.renewing("a")) == {1}


def test_rule_1_a_stranger_may_be_the_vm_of_a_live_node():
    scene = Scene().hold("outside")
    step = scene.step("detach")
    scene.power("a", "terminated").in_use("a").pod("a", running=True)
    assert broken(step, scene) == {1}


@pytest.mark.parametrize("action", ["force-delete-pod", "release-disks"])
def test_rule_2_every_holder_is_fenced_and_not_only_the_nodes_own_vm(action):
    scene = dead_node().power("a", "terminated").hold("outside")
    assert ask(scene.step(action), scene).required_permissions == ("evict", "unfenced")
    assert ask(scene.step(action), scene.power("outside", "stopped")).required_permissions == (
        "evict",
    )


def test_rule_2_a_pods_other_disk_counts_too():
    scene = dead_node().power("a", "terminated")
    scene.add_bound("wal", "vol-00000001")
    scene.objects["pods"][0]["spec"]["volumes"].append(
        {"persistentVolumeClaim": {"claimName": "wal"}}
    )
    step = scene.step("force-delete-pod")
    assert ask(step, scene.hold("outside", disk="vol-00000001")).required_permissions == (
        "evict",
        "unfenced",
    )


def test_rule_2_only_what_cannot_stop_is_terminated_and_never_with_a_doomed_disk():
    scene = dead_node().hold("a")
    step = TerminateInstance(scene.step("stop-instance").machine)
    assert [each.rule for each in ask(step, scene).delays] == [4]
    scene.instances[VMS["a"]]["BlockDeviceMappings"][0]["Ebs"]["DeleteOnTermination"] = True
    assert broken(step, scene) == {2}


def test_rule_13_an_effect_that_no_rule_knows_is_refused():
    class Shredded:
        pass

    assert [each.rule for each in judge(Shredded(), RuleContext(Scene().survey())).refusals] == [13]


def test_rule_13_a_new_step_is_judged_by_its_effect_and_not_its_class():
    scene, planned = dangling()

    class Yank:
        def effect(self, survey):
            return replace(planned.effect(survey), force=True)

    scene.pod("a", running=True)
    assert (broken(Yank(), scene), ask(Yank(), scene).required_permissions) == (
        {1},
        ("force-detach",),
    )


def test_rule_2_a_scaling_groups_vm_is_not_stopped_with_a_disk_that_would_go_with_it():
    scene = dead_node().hold("a")
    step = scene.step("stop-instance")
    scene.instances[VMS["a"]]["Tags"].append({"Key": "aws:autoscaling:groupName", "Value": "g"})
    assert broken(step, scene) == set()
    scene.volumes[DISK]["Attachments"][0]["DeleteOnTermination"] = True
    assert broken(step, scene) == {2}
