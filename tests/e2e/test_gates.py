"""Real controller managers judge what is written, and a real sshd carries it."""

import re
import subprocess

import pytest
import yaml

from k8s.gates.lifetimes import parse_version, startup_error
from k8s.gates.storage_gates import LIFETIMES
from runbooks.sandbox.api import wait_until
from runbooks.sandbox.binaries import CURRENT_VERSION, binaries
from runbooks.sandbox.incidents import gates
from runbooks.sandbox.incidents.disks import OLD_NODE
from runbooks.sandbox.incidents.gates import MANIFEST
from runbooks.sandbox.static_pods import accepts_gates
from runbooks.sandbox.world import MIGRATED_PLUGINS
from tests.e2e import sshd
from tests.harness import SAMPLES

RESTART = ("--yes", "--allow", "restart-control-plane", "-o", "json")
HOSTS = ("--manifest", f"manifests/{MANIFEST}", "--ssh", "cp-1", "--ssh", "cp-2", "--ssh", "cp-3")
COMPLETE = "CSIMigrationAWSComplete"
VERSIONS = {
    "1.18.8": ["CSIMigrationAWS=true", f"{COMPLETE}=true"],
    "1.22.4": ["CSIMigrationAWS=true", "InTreePluginAWSUnregister=true"],
    CURRENT_VERSION: ["WatchListClient=false", "--unlisted-gate"],
}


def contents(pods):
    return {name: (host.manifests / MANIFEST).read_bytes() for name, host in pods.hosts.items()}


@pytest.fixture
def story(aws, cli):
    pods = gates.stage_kops_gate_mismatch(aws, 3)
    homes = {name: host.manifests.parent for name, host in pods.hosts.items()}
    with sshd.serving(cli.home / "ssh", homes) as path:
        cli.env["PATH"] = path
        yield pods


def test_a_pod_that_does_not_come_back_is_rolled_back(aws, cli):
    pods = gates.control_plane(aws, 1, "WatchListClient=false", {}, CURRENT_VERSION)
    before, path = contents(pods), pods.hosts["cp-1"].manifests / MANIFEST
    cli.diagnose(expect=0)
    failed = cli(
        "gates", "set", "Nonsense=true", "--unlisted-gate", "--manifest", path, *RESTART, expect=5
    )
    assert failed.status("roll-back") == "done" and contents(pods) == before
    wait_until(lambda: pods.hosts["cp-1"].ready, "the old pod")


def test_an_invalid_gate_and_a_shadowing_copy(aws, cli):
    pods = gates.control_plane(aws, 1, "CSIMigrationAWS=false", {}, CURRENT_VERSION)
    path = pods.hosts["cp-1"].manifests / MANIFEST
    assert "gates unset CSIMigrationAWS --ssh cp-1" in cli.fix(expect=3).findings[0]["advice"]
    copy = path.with_name("a-copy.bak")
    copy.write_bytes(path.read_bytes())
    refused = cli.fix("--manifest", path, *RESTART, expect=4)
    assert refused.codes == ["gate-invalid"] * 2 and "also loads" in refused.reasons
    with aws.pause_lock:
        copy.unlink()
    cli.fix("--manifest", path, *RESTART, expect=0)
    assert pods.hosts["cp-1"].ready


def test_a_managed_control_plane_says_so(azure, cli):
    azure.add_node(OLD_NODE)
    assert "AKS manages this control plane" in cli("gates", "show", expect=0).text
    cli("gates", "set", "CSIMigration=true", "--yes", expect=4)


class TestTheKopsStory:
    def test_it_is_diagnosed_patched_leader_last_and_undone(self, story, cli):
        before = contents(story)
        (finding,) = cli.diagnose(expect=3).findings
        assert (
            finding["code"] == "gate-mismatch" and f"gates set {COMPLETE}=true" in finding["advice"]
        )
        assert "db/data-postgres-0" in finding["evidence"][-1]["fact"]
        table = cli("gates", "show", expect=0).text
        assert "controller-manager cp-1 1.18 yes CSIMigrationAWS=true" in table
        assert f"kubelet cp-1 +4 1.18 CSIMigrationAWS=true {COMPLETE}=true" in table

        fixed = cli.fix(*HOSTS, *RESTART, expect=0)

        written = [
            step["target"].split(":")[0] for step in fixed.steps if step["action"] == "write-gates"
        ]
        assert written == ["cp-2", "cp-3", "cp-1"]
        assert [COMPLETE in flags for _, flags in story.leaders] == [False, True]
        assert story.files_seen == {MANIFEST}
        cli.diagnose(expect=0)
        cli("undo", fixed.json["run"], *RESTART, expect=0)
        assert contents(story) == before

    def test_three_hosts_take_one_answer(self, story, cli):
        screen = cli.terminal("gates", "set", f"{COMPLETE}=true", *HOSTS)
        screen.await_question("Type 3 ")
        assert all(f"controller manager on cp-{n}" in screen.text for n in (1, 2, 3))
        screen.answer("Type 3 ", "3\r")
        assert screen.exit() == 0
        assert all(COMPLETE.encode() in content for content in contents(story).values())

    def test_a_failure_on_the_first_host_leaves_the_others_untouched(self, story, cli):
        before = contents(story)
        cli("gates", "set", "Nonsense=true", "--unlisted-gate", *HOSTS, *RESTART, expect=5)
        assert contents(story) == before
        assert (story.hosts["cp-1"].starts, story.hosts["cp-3"].starts) == (1, 1)

    def test_the_leader_is_not_patched_alone_nor_before_every_node_migrated(self, story, aws, cli):
        before = contents(story)
        words = ("gates", "set", f"{COMPLETE}=true", *RESTART)
        assert re.search("cp-1 .*leader", cli(*words, *HOSTS[:6], expect=4).reasons)
        aws.api.patch("csinodes", OLD_NODE, metadata={"annotations": {MIGRATED_PLUGINS: None}})
        assert "node-a never migrated" in cli(*words, *HOSTS, expect=4).reasons
        assert contents(story) == before

    def test_a_connection_lost_in_mid_write_leaves_the_old_file(self, story, cli):
        before, host = contents(story), story.hosts["cp-2"]
        (host.manifests.parent / "cut-writes").touch()
        failed = cli(
            "gates", "set", f"{COMPLETE}=true", *HOSTS, *RESTART, "--timeout", "5s", expect=5
        )
        assert "attempt 1 failed" in failed.err and contents(story) == before
        assert [path.name for path in host.manifests.iterdir()] == [MANIFEST]

    def test_an_unknown_host_key_is_not_accepted(self, story, cli):
        (cli.home / "ssh" / "known_hosts").write_text("")
        assert "Host key verification failed" in cli("gates", "show", *HOSTS, expect=1).text


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.slow
class TestRealBinaries:
    def test_the_lifetime_table_agrees(self, version):
        for name in LIFETIMES:
            for value in (True, False):
                ours = startup_error(name, value, parse_version(version)) is None
                assert ours == accepts_gates(version, f"--feature-gates={name}={value}"), (
                    name,
                    value,
                )

    @pytest.mark.parametrize("shape", ["kubeadm", "kops-args", "kops-shell"])
    def test_they_accept_what_is_written(self, offline, version, shape):
        path = offline.home / "kube-controller-manager.yaml"
        if shape == "kubeadm":
            path.write_text(made_by_kubeadm(version, offline.home))
        else:
            sample = (SAMPLES / "gates" / f"{shape}.manifest.yaml").read_text()
            for gate in ("CSIMigration", "EphemeralContainers", "TTLAfterFinished"):
                sample = sample.replace(f"{gate}=true", "AllAlpha=false")
            path.write_text(sample.replace("1.22.4", version).replace(", All", ",All"))
        offline(
            "gates", "set", *VERSIONS[version], "--manifest", path, "--offline", *RESTART, expect=0
        )
        container = yaml.safe_load(path.read_text())["spec"]["containers"][0]
        line = " ".join(container["command"] + container.get("args", []))
        assert VERSIONS[version][0] in line and accepts_gates(version, line)


def made_by_kubeadm(version, home):
    """With no network, and nowhere but `home` to write. It only prints the address."""
    api = {"1.18.8": "v1beta2", "1.22.4": "v1beta3", CURRENT_VERSION: "v1beta4"}[version]
    head = f"apiVersion: kubeadm.k8s.io/{api}\nkind:"
    (home / "kubeadm.yaml").write_text(
        f"{head} InitConfiguration\nlocalAPIEndpoint: {{advertiseAddress: 192.0.2.1}}\n"
        "nodeRegistration: {name: cp-1, criSocket: 'unix:///none.sock'}\n---\n"
        f"{head} ClusterConfiguration\nkubernetesVersion: v{version}\n"
    )
    phase = ["init", "phase", "control-plane", "controller-manager", "--config", "/kubeadm.yaml"]
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        binaries(version) / "kubeadm",
        "--rootfs",
        home,
    ]
    subprocess.run([*command, *phase], check=True, env={"PATH": "/usr/bin:/bin"})
    return (home / "etc/kubernetes/manifests/kube-controller-manager.yaml").read_text()
