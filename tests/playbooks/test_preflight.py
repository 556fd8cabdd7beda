"""Each fault beside its healthy twin. At the start, db-0 runs on a, and b is free."""

import json

import pytest

from k8s.gates.lifetimes import parse_version
from playbooks.core.model.target import Kind, Target
from playbooks.planners.preflight import limits, run_preflight
from playbooks.planners.preflight.drains import Drains
from runbooks.dumps import capture
from runbooks.dumps.objects import Dumps
from tests.playbooks.scenes import Scene, metadata

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
IN_TREE = "kubernetes.io/aws-ebs"


def asks(**requests):
    return {"containers": [{"resources": {"requests": requests}}]}


def apart(key=HOST, **more):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"tier": "db"}}, **more}
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def needs(*rules, kind="matchExpressions"):
    terms = [{kind: [{"key": k, "operator": o, "values": v}]} for k, o, *v in rules]
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}


class Fleet(Scene):
    def __init__(self, cloud="aws"):
        super().__init__(cloud)
        self.db = self.pod("a", running=True)
        self.db["metadata"]["labels"] = {"tier": "db"}

    def add_node(self, name):
        self.cloud.vms.setdefault(name, f"i-{len(self.nodes) + 4096:017x}")
        super().add_node(name)
        self.label(name, {HOST: name})
        self.nodes[name]["status"]["allocatable"] = {"cpu": "4", "memory": "8Gi", "pods": "110"}

    def label(self, node, labels):
        self.nodes[node]["metadata"]["labels"] |= labels

    def csi(self, node):
        return next(e for e in self.objects["csinodes"] if e["metadata"]["name"] == node)

    def slots(self, node, count):
        self.csi(node)["spec"]["drivers"][0]["allocatable"] = {"count": count}

    def taint(self, node, effect="NoSchedule"):
        self.nodes[node]["spec"]["taints"] = [{"key": "gpu", "effect": effect}]

    def wants(self, **spec):
        self.db["spec"] |= spec

    def other(self, node, name="web", namespace="db", labels=None, owner=None, **spec):
        owners = [{"kind": owner, "name": name, "controller": True}] if owner else []
        pod = {
            "metadata": metadata(name, namespace, labels=labels or {}, ownerReferences=owners),
            "spec": {"nodeName": node, **spec},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        }
        return self.add("pods", pod)

    def database(self, node, name, **spec):
        self.add_bound(name, f"vol-{len(self.volumes) + 4096:017x}")
        volumes = [{"persistentVolumeClaim": {"claimName": name}}]
        return self.other(
            node, name, labels={"tier": "db"}, owner="StatefulSet", volumes=volumes, **spec
        )

    def plugin(self, node="a", owner="DaemonSet", **spec):
        labels = {"app": "ebs-csi-node"}
        return self.other(node, f"ebs-csi-node-{node}", "kube-system", labels, owner, **spec)

    def deployment(self, replicas=1, **strategy):
        owner = {"kind": "ReplicaSet", "name": "wiki-5d8f7c9b6d", "controller": True}
        self.db["metadata"]["ownerReferences"] = [owner]
        spec = {"replicas": replicas, "strategy": strategy}
        self.add("deployments", {"metadata": metadata("wiki", "db"), "spec": spec})

    def drains(self, *nodes):
        return Drains(self.survey(Target.of_several(Target(Kind.NODE, each) for each in nodes)))

    def drain(self, *nodes):
        drains = self.drains(*nodes)
        return run_preflight(drains.survey, drains, None)

    def causes(self, *nodes):
        return [each.cause for each in self.drain(*nodes)]

    def in_tree(self, migrated=True):
        del self.pv["spec"]["csi"]
        self.pv["spec"]["awsElasticBlockStore"] = {"volumeID": self.disk}
        for each in self.objects["csinodes"] if migrated else ():
            marks = {"storage.alpha.kubernetes.io/migrated-plugins": IN_TREE}
            each["metadata"]["annotations"] = marks
        return self

    def manager(self, version, gates=""):
        container = {
            "image": f"k8s.gcr.io/kube-controller-manager:v{version}",
            "command": ["kube-controller-manager", f"--feature-gates={gates}"],
        }
        labels = {"component": "kube-controller-manager"}
        return self.other("b", "kcm", "kube-system", labels, "Node", containers=[container])

    def upgrade(self, version):
        return [each.cause for each in run_preflight(self.survey(), None, parse_version(version))]


@pytest.fixture
def fleet():
    return Fleet()


def cordon(f):
    f.nodes["b"]["spec"]["unschedulable"] = True


def pin_pv(f, key, zone):
    rules = [{"key": key, "operator": "In", "values": [zone]}]
    f.pv["spec"]["nodeAffinity"] = {
        "required": {"nodeSelectorTerms": [{"matchExpressions": rules}]}
    }


def init(*containers):
    return [{"resources": {"requests": {"cpu": c}}, "restartPolicy": p} for c, p in containers]


# A cause, what brings it about, and the least change that ends it.
STRANDINGS = {
    "zone": (
        "no-node-in-zone",
        lambda f: f.label("b", {ZONE: "far-1"}),
        lambda f: f.add_node("c"),
    ),
    "pv affinity": (
        "no-node-in-zone",
        lambda f: pin_pv(f, "topology.ebs.csi.aws.com/zone", "z"),
        lambda f: f.label("b", {"topology.ebs.csi.aws.com/zone": "z"}),
    ),
    "cordoned": ("no-node-in-zone", cordon, lambda f: f.add_node("c")),
    "unready": ("no-node-in-zone", lambda f: f.unready("b"), lambda f: f.add_node("c")),
    "selector": (
        "no-node-selected",
        lambda f: f.wants(nodeSelector={"pool": "db"}),
        lambda f: f.label("b", {"pool": "db"}),
    ),
    "either term": (
        "no-node-selected",
        lambda f: f.wants(**needs(("pool", "In", "db"), ("cores", "Gt", "8"))),
        lambda f: f.label("b", {"cores": "16"}),
    ),
    "field": (
        "no-node-selected",
        lambda f: f.wants(**needs(("metadata.name", "NotIn", "b"), kind="matchFields")),
        lambda f: f.add_node("c"),
    ),
    "taint": (
        "no-node-tolerated",
        lambda f: f.taint("b"),
        lambda f: f.wants(tolerations=[{"key": "gpu", "operator": "Exists"}]),
    ),
    "soft taint": (
        "no-node-tolerated",
        lambda f: f.taint("b", "NoExecute"),
        lambda f: f.taint("b", "PreferNoSchedule"),
    ),
    "driver": (
        "no-node-with-driver",
        lambda f: f.csi("b")["spec"].clear(),
        lambda f: f.in_tree(migrated=False),
    ),
    "slot": (
        "no-slot-left",
        lambda f: (f.database("b", "logs"), f.slots("b", 1)),
        lambda f: f.slots("b", 2),
    ),
    "cpu": (
        "no-room-left",
        lambda f: (f.other("b", **asks(cpu="3500m")), f.wants(**asks(cpu="501m"))),
        lambda f: f.wants(**asks(cpu=0.5)),
    ),
    "memory": (
        "no-room-left",
        lambda f: (f.other("b", **asks(memory="7Gi")), f.wants(**asks(memory="2G"))),
        lambda f: f.objects["pods"][-1]["status"].update(phase="Succeeded"),
    ),
    "pod count": (
        "no-room-left",
        lambda f: (f.other("b"), f.nodes["b"]["status"]["allocatable"].update(pods="1")),
        lambda f: f.nodes["b"]["status"]["allocatable"].update(pods="2"),
    ),
    "sidecar": (
        "no-room-left",
        lambda f: f.wants(initContainers=init(("2", "Always"), ("3", ""))),
        lambda f: f.wants(initContainers=init(("3", ""), ("2", "Always"))),
    ),
    "overhead": (
        "no-room-left",
        lambda f: f.wants(overhead={"cpu": "1"}, resources={"requests": {"cpu": "4"}}),
        lambda f: f.wants(overhead={}),
    ),
    "own anti-affinity": (
        "no-node-apart",
        lambda f: (f.other("b", labels={"tier": "db"}), f.wants(**apart())),
        lambda f: f.add_node("c"),
    ),
    "zonal anti-affinity": (
        "no-node-apart",
        lambda f: (f.add_node("c"), f.other("b", labels={"tier": "db"}), f.wants(**apart(ZONE))),
        lambda f: f.label("b", {ZONE: "far-1"}),
    ),
    "another's anti-affinity": (
        "no-node-apart",
        lambda f: f.other("b", namespace="shop", **apart(namespaceSelector={})),
        lambda f: f.objects["pods"][-1]["spec"].update(apart()),
    ),
    "a diskless pod may come first": (
        "room-contested",
        lambda f: (f.other("a", **asks(cpu="2")), f.wants(**asks(cpu="3"))),
        lambda f: f.wants(priority=10),
    ),
    "a DaemonSet's pod stays": (
        "room-contested",
        lambda f: (f.other("a", owner="Job", **asks(cpu="2")), f.wants(**asks(cpu="3"))),
        lambda f: f.objects["pods"][-1]["metadata"]["ownerReferences"][0].update(kind="DaemonSet"),
    ),
    "preemption": (
        "room-by-preemption",
        lambda f: (f.other("b", **asks(cpu="3")), f.wants(priority=10, **asks(cpu="3"))),
        lambda f: f.add_node("c"),
    ),
}


@pytest.mark.parametrize("name", STRANDINGS)
def test_a_stranding_and_its_twin_live_and_from_a_capture(fleet, name):
    cause, damage, repair = STRANDINGS[name]
    assert fleet.drain("a") == []
    damage(fleet)
    (finding,) = fleet.drain("a")
    assert (finding.code.name, finding.cause) == ("would-strand", cause)
    assert (finding.pvc, finding.node) == ("db/data", "a")
    assert finding.severity == ("warning" if cause.startswith("room-") else "critical")
    assert "preflight" not in [each.playbook for each in fleet.findings()]

    saved = capture.decode("saved", json.loads(capture.encode(fleet.survey())))
    live = fleet.drains("a").survey
    survey = type(live)(type(live.inventory)(saved.cluster), live.target, live.policy)
    assert [each.cause for each in run_preflight(survey, Drains(survey), None)] == [cause]

    repair(fleet)
    assert fleet.drain("a") == []


@pytest.mark.parametrize(
    ("cause", "spec", "slots"),
    [("no-slot-left", {}, 1), ("no-room-left", asks(cpu="3"), 9), ("no-node-apart", apart(), 9)],
)
def test_the_pods_of_one_drain_compete(fleet, cause, spec, slots):
    fleet.add_node("c")
    fleet.wants(**spec)
    fleet.database("c", "logs", **spec)
    fleet.slots("b", slots)
    assert fleet.causes("a") == fleet.causes("c") == fleet.causes() == []
    assert fleet.causes("a", "c") == [cause]


def test_two_pods_on_one_disk_need_one_slot_and_one_node(fleet):
    second = fleet.pod("a", running=True, name="backup")
    fleet.slots("b", 1)
    assert fleet.causes("a") == []
    fleet.add_node("c")
    fleet.wants(**asks(cpu="3"))
    second["spec"] |= asks(cpu="3")
    assert fleet.causes("a") == ["no-room-left"]


def test_an_ephemeral_volume_is_made_anew_in_any_zone(fleet):
    fleet.label("b", {ZONE: "far-1"})
    fleet.add_bound("job-scratch", "vol-00000000000000abc")
    fleet.other("b", "job", volumes=[{"name": "scratch", "ephemeral": {}}])
    assert fleet.causes("b") == [] and fleet.causes() == ["no-node-in-zone"]


def test_a_claim_stands_for_its_node_and_only_it_is_reported(fleet):
    fleet.database("a", "logs")
    cordon(fleet)
    survey = fleet.survey(Target(Kind.CLAIM, "logs", "db"))
    assert [each.pvc for each in run_preflight(survey, Drains(survey), None)] == ["db/logs"]


def test_an_azure_fault_domain_is_no_zone():
    fleet = Fleet("azure")
    fleet.label("a", {ZONE: "0"})
    fleet.label("b", {ZONE: "1"})
    assert fleet.causes("a") == []
    fleet.label("a", {ZONE: "westeurope-1"})
    assert fleet.causes("a") == ["no-node-in-zone"]


@pytest.mark.parametrize(
    ("replicas", "strategy", "deadlocks"),
    [
        (1, {}, True),
        (1, {"type": "Recreate"}, False),
        (1, {"rollingUpdate": {"maxSurge": 0}}, False),
        (1, {"rollingUpdate": {"maxUnavailable": 1}}, False),
        (2, {"rollingUpdate": {"maxUnavailable": 1}}, True),
        (2, {"rollingUpdate": {"maxUnavailable": "100%"}}, False),
    ],
)
def test_a_rolling_update_deadlocks_while_an_old_pod_must_stay(
    fleet, replicas, strategy, deadlocks
):
    fleet.deployment(replicas, **strategy)
    assert [each.code.name for each in fleet.drain()] == ["would-deadlock"] * deadlocks


def test_a_disk_that_the_new_pod_can_share_is_no_deadlock(fleet):
    fleet.deployment()
    fleet.pv["spec"]["accessModes"] = ["ReadWriteMany"]
    assert fleet.causes() == []
    fleet.pv["spec"]["accessModes"] = ["ReadWriteOnce"]
    fleet.wants(nodeSelector={HOST: "a"})
    assert "rolling-update" not in fleet.causes()
    fleet.pv["spec"]["accessModes"] = ["ReadWriteOncePod"]
    assert "rolling-update" in fleet.causes()


ALL_TAINTS = {"tolerations": [{"operator": "Exists"}]}
HOOK = {"containers": [{"lifecycle": {"preStop": {"exec": {"command": ["wait"]}}}}]}


@pytest.mark.parametrize(
    ("karpenter", "plugin", "cause"),
    [
        (True, ALL_TAINTS, None),
        (True, HOOK, None),
        (True, {}, "node-plugin-scaled-down"),
        (True, {"tolerations": [{"key": "karpenter.sh/disrupted", "operator": "Exists"}]}, None),
        (False, {}, "node-plugin-scaled-down"),
        (False, HOOK, None),
        (False, ALL_TAINTS, None),
        (False, {"owner": "ReplicaSet", **ALL_TAINTS}, "node-plugin-drained"),
        (False, {"node": "b", **ALL_TAINTS}, "node-plugin-down"),
    ],
)
def test_the_node_plugin_must_outlast_the_pods(fleet, karpenter, plugin, cause):
    if karpenter:
        fleet.label("a", {"karpenter.sh/nodepool": "default"})
    fleet.plugin(**plugin)
    found = [(each.code.name, each.cause, each.node) for each in fleet.drain()]
    assert found == ([("would-not-unmount", cause, "a")] if cause else [])
    assert fleet.drain("b") == []


def test_in_tree_volumes_and_classes_need_the_driver_from_1_23(fleet):
    fleet.add("storageclasses", {"metadata": metadata("gp2"), "provisioner": IN_TREE})
    assert fleet.upgrade("1.23") == []
    for node in "ab":
        fleet.csi(node)["spec"].clear()
    assert fleet.upgrade("1.23") == ["in-tree-needs-driver"]
    fleet.objects["storageclasses"].clear()
    assert fleet.upgrade("1.23") == []
    fleet.in_tree(migrated=False)
    assert fleet.upgrade("1.22") == [] and fleet.upgrade("1.23") == ["in-tree-needs-driver"]
    fleet.manager("1.22.4", "CSIMigrationAWS=false")
    assert fleet.upgrade("1.23") == []
    assert set(fleet.upgrade("1.25")) == {"in-tree-needs-driver", "gate-rejected"}


@pytest.mark.parametrize(
    ("gate", "last", "first_to_reject"),
    [
        ("CSIMigrationAWSComplete=true", "1.20", "1.21"),
        ("CSIMigrationAWS=false", "1.24", "1.25"),
        ("CSIMigrationAWS=true", "1.26", "1.27"),
    ],
)
def test_gates_of_managers_and_kubelets_that_a_version_rejects(fleet, gate, last, first_to_reject):
    name, value = gate.split("=")
    fleet.kubelet_gates["a"] = {name: value == "true"}
    assert fleet.upgrade(last) == [] and fleet.upgrade(first_to_reject) == ["gate-rejected"]
    fleet.kubelet_gates.clear()
    fleet.manager(f"{last}.0", gate)
    assert fleet.upgrade(last) == [] and fleet.upgrade(first_to_reject) == ["gate-rejected"]


@pytest.mark.parametrize(("more", "found"), [("", ["restart-detaches"]), (",{}=true", [])])
def test_a_restart_detaches_where_the_manager_lags_the_kubelets(fleet, more, found):
    fleet.in_tree().serving("a")
    fleet.kubelet_gates["a"] = {"CSIMigrationAWSComplete": True}
    fleet.manager("1.18.8", "CSIMigrationAWS=true" + more.format("CSIMigrationAWSComplete"))
    assert fleet.upgrade("1.19") == found


def test_a_kubelet_must_have_migrated_before_the_in_tree_plugin_goes(fleet):
    fleet.in_tree(migrated=False)
    assert fleet.upgrade("1.26") == [] and fleet.upgrade("1.27") == ["kubelet-not-migrated"]
    assert Fleet().in_tree().upgrade("1.27") == []


@pytest.mark.parametrize(
    ("sidecar", "version", "twins"),
    [("1.3.0", "1.19", 1), ("1.3.1", "1.19", 0), ("1.3.0", "1.23", 0)],
)
def test_a_provisioner_that_makes_twins(fleet, sidecar, version, twins):
    fleet.add("storageclasses", {"metadata": metadata("gp2"), "provisioner": IN_TREE})
    fleet.driver_pod(f"quay.io/k8scsi/csi-provisioner:v{sidecar}")
    assert fleet.upgrade(version) == ["provisioner-makes-twins"] * twins


def test_what_was_not_read_is_said(fleet):
    fleet.deployment()
    fleet.objects["deployments"].clear()
    fleet.scheduling = False
    fleet.covered.remove("csinodes")
    fleet.taint("b")
    drains = fleet.drains()
    assert fleet.drain() == []
    gaps = " ".join(gap.reason for gap in limits.gaps(drains.survey, drains, None))
    assert "csinodes" in gaps and "tolerations" in gaps
    notes = " ".join(limits.notes_on_drains(drains))
    assert "db/wiki" in notes and "node plugin" in notes


def test_a_capture_keeps_no_hook_and_no_other_pods_name_or_label(fleet):
    hook = {"containers": [{"lifecycle": {"preStop": {"exec": {"command": ["hunter2"]}}}}]}
    fleet.other("b", "hunter3", labels={"token": "hunter4"}, owner="Job", **hook)
    saved = capture.encode(fleet.survey())
    assert b"preStop" in saved and b"hunter" not in saved


def test_a_diagnosis_of_a_dump_decodes_no_scheduling_rules(fleet):
    pods = {"kind": "PodList", "items": fleet.objects["pods"]}
    for asked in (False, True):
        dumps = Dumps(scheduling=asked)
        dumps.add("pods.json", [pods])
        assert (dumps.cluster().scheduling is not None) == asked


def test_bad_input_names_the_next_thing_to_try(offline):
    assert "1.31" in offline("preflight", "--upgrade-to", "latest", expect=2).text
    assert "volmedic preflight" in offline("diagnose", "--playbook", "preflight", expect=2).text


def test_a_node_whose_plugin_has_crashed_takes_no_disk():
    fleet = Fleet()
    _, plugin = (fleet.plugin(node, tolerations=[{"operator": "Exists"}]) for node in "ab")
    assert fleet.drain("a") == []
    plugin["status"]["conditions"][0]["status"] = "False"
    assert [each.code.name for each in fleet.drain("a")] == ["would-strand"]


@pytest.mark.parametrize(("tier", "codes"), [("db", []), ("cache", ["would-deadlock"])])
def test_only_an_affinity_to_its_own_kind_keeps_a_rollout_on_its_node(tier, codes):
    fleet = Fleet()
    fleet.deployment()
    term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"tier": tier}}}
    fleet.wants(affinity={"podAffinity": {REQUIRED: [term]}})
    assert [each.code.name for each in fleet.drain("a")] == codes
