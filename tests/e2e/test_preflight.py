import json
import subprocess

import yaml

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import gates
from runbooks.sandbox.replicated import run_statefulset
from runbooks.sandbox.world import pod_spec, workload_spec
from tests.harness import ROOT, Cli, bare_environment

KINDS = "pv,pvc,pods,nodes,volumeattachments,csinodes,storageclasses,deployments"


def kubectl(cli, *words):
    return subprocess.run(["kubectl", *words], env=cli.env, check=True, capture_output=True).stdout


def preflight(cli, *words, expect, **more):
    return cli("preflight", "-o", "json", *words, expect=expect, **more)


def causes(result):
    return sorted((each["code"], each["cause"]) for each in result.findings)


def asking(cpu, *mounts):
    spec = pod_spec(*mounts)
    spec["containers"][0]["resources"] = {"requests": {"cpu": cpu}}
    return spec


def test_the_real_scheduler_agrees_after_a_real_drain(world, cli):
    """Three databases leave node-a. Each other node has its own reason to refuse one."""
    world.add_node("node-a")
    pods = [f"db{index}-0" for index in range(3)]
    for index, pod in enumerate(pods):
        spec = asking("2", world.add_volume(f"data-{index}").mount)
        world.await_bound()
        world.api.create("statefulsets", f"db/db{index}", spec=workload_spec({"app": pod}, spec))
    for pod in pods:
        world.await_running(pod, "node-a")
    world.add_node("far", world.cloud.zones[1])
    for node in ("tainted", "busy", "small"):
        world.add_node(node)
    world.api.patch("nodes", "tainted", spec={"taints": [{"key": "gpu", "effect": "NoSchedule"}]})
    world.add_pod("web", "busy", containers=asking("5")["containers"])
    driver = world.api.get("csinodes", "small")["spec"]["drivers"][0] | {
        "allocatable": {"count": 1}
    }
    world.api.delete("csinodes", "small")
    world.api.create("csinodes", "small", spec={"drivers": [driver]})

    def drain(node):
        kubectl(cli, "drain", node, "--force", "--timeout=120s")

        def verdicts():
            found = [world.pod(each) for each in pods]
            judged = all(each and each["status"].get("conditions") for each in found)
            return judged and [each["spec"].get("nodeName", "") for each in found]

        return sorted(wait_until(verdicts, "the scheduler's verdicts"))

    stranded = preflight(cli, "node", "node-a", expect=3)
    assert causes(stranded) == [("would-strand", "no-slot-left")]
    assert drain("node-a") == ["", "busy", "small"]

    # The twin: the same drain of the same pods, with one more node.
    kubectl(cli, "cordon", "busy", "small")
    kubectl(cli, "uncordon", "node-a")
    for pod in pods:
        world.delete_pod(pod)
    for pod in pods:
        world.await_running(pod, "node-a")
    kubectl(cli, "uncordon", "busy", "small")
    world.add_node("new")
    world.api.set_status("nodes", "new", allocatable={"cpu": "2"})
    wait_until(lambda: not world.attachments("small"), "the slot to be free")
    assert preflight(cli, "node", "node-a", expect=0).findings == []
    assert drain("node-a") == ["busy", "new", "small"]


def test_a_deadlock_and_a_doomed_plugin_live_and_from_files(aws, cli, sandbox, no_changes):
    aws.add_node("node-a", labels={"karpenter.sh/nodepool": "default"})
    wiki = workload_spec({"app": "wiki"}, pod_spec(aws.add_volume("pages").mount))
    plugin = workload_spec({"app": "ebs-csi-node"}, pod_spec())
    aws.await_bound()
    aws.api.create("deployments", "db/wiki", spec=wiki)
    aws.api.create("daemonsets", "kube-system/ebs-csi-node", spec=plugin)

    def running():
        return [each for each in aws.api.all("pods") if each["status"]["phase"] == "Running"]

    wait_until(lambda: len(running()) == 2, "the pods")
    aws.add_node("node-b")
    wait_until(lambda: len(running()) == 3, "the second plugin")
    expected = [
        ("would-deadlock", "rolling-update"),
        ("would-not-unmount", "node-plugin-scaled-down"),
    ]

    rules = yaml.safe_load((ROOT / "examples/access/rbac-read.yaml").read_text())["rules"]
    with no_changes(), sandbox.limited_to(rules) as env:
        assert causes(preflight(cli, expect=3, env=env)) == expected
    with sandbox.limited_to([e for e in rules if "deployments" not in e["resources"]]) as env:
        denied = preflight(cli, "--fail-on", "critical", expect=0, env=env)
    assert causes(denied) == expected[1:] and "db/wiki" in " ".join(denied.json["notes"])
    assert (
        "Next: volmedic preflight node node-a --details" in cli("preflight", "node", "node-a").text
    )

    cli("capture", "--to", "capture.json", expect=0)
    (cli.home / "dump.yaml").write_bytes(kubectl(cli, "get", KINDS, "-A", "-o", "yaml"))
    nowhere = Cli(bare_environment(cli.home), cli.home)
    for name in ("capture.json", "dump.yaml"):
        assert causes(preflight(nowhere, "--from", name, expect=3)) == expected
    assert nowhere.diagnose("--from", "capture.json", expect=0).findings == []
    text = (cli.home / "capture.json").read_text()
    assert "sandbox-password" not in text

    older = json.loads(text)
    del older["cluster"]["scheduling"], older["cluster"]["deployments"]
    (cli.home / "older.json").write_text(json.dumps(older))
    unchecked = preflight(nowhere, "--from", "older.json", expect=1).json["unchecked"]
    assert "older capture" in unchecked[0]["reason"]

    aws.api.patch(
        "deployments", "db/wiki", spec={"strategy": {"type": "Recreate", "rollingUpdate": None}}
    )
    tolerant = {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}
    aws.api.patch("daemonsets", "kube-system/ebs-csi-node", spec=tolerant)
    wait_until(
        lambda: sum({"operator": "Exists"} in e["spec"]["tolerations"] for e in running()) == 2,
        "the new plugins",
    )
    assert "nothing stuck: 1 volume" in cli("preflight", expect=0).text


def test_an_upgrade_is_blocked_until_the_driver_is_there(aws, cli):
    aws.add_node("node-a")
    aws.add_volume("data", aws.cloud.in_tree_source)
    assert preflight(cli, "--upgrade-to", "1.35", expect=0).findings == []
    aws.api.delete("csinodes", "node-a")
    blocked = preflight(cli, "--upgrade-to", "v1.35.1", expect=3)
    assert causes(blocked) == [("upgrade-blocker", "in-tree-needs-driver")]


def test_an_old_control_plane_blocks_an_upgrade(aws, cli):
    gates.stage_kops_gate_mismatch(aws, 1)
    found = causes(preflight(cli, "--upgrade-to", "1.21", expect=3))
    assert [cause for _, cause in found] == ["gate-rejected", "restart-detaches"]


def test_a_node_selector_checks_only_its_pool_one_node_at_a_time(aws, cli):
    aws.add_node("db-1", labels={"pool": "db"})
    aws.add_node("db-2", labels={"pool": "db"})
    aws.add_node("lonely", aws.cloud.zones[1], labels={"pool": "batch"})
    run_statefulset(aws, "pg", 2)
    aws.cloud.disk_zone = aws.cloud.zones[1]
    run_statefulset(aws, "queue", 1)

    assert "pool=db (2 in all)" in cli("preflight", "--node-selector", "pool=db", expect=0).text
    stranded = cli("preflight", "--node-selector", "pool!=db", "-o", "json", expect=3)
    assert [each["pvc"] for each in stranded.findings] == ["db/data-queue-0"]
    assert "no node matches" in cli("preflight", "--node-selector", "pool=bd", expect=1).text
    for words in (("pool in (",), ("",), ("pool=db", "node", "db-1")):
        cli("preflight", "--node-selector", *words, expect=2)
