"""The chart, the alert rules and the workflows pass their own tools, and their commands work."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from runbooks.sandbox.api import wait_until
from runbooks.sandbox.incidents import disks, outages
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, POD
from tests.example_tools import tool
from tests.harness import ROOT, VOLMEDIC
from tests.roles import ACCESS, limit_cloud_to, rules, with_roles

CHART, WORKFLOWS = ROOT / "examples/chart", ROOT / "examples/ci"
VALUES = (
    *("--set", "image=volmedic:test,env.VOLMEDIC_HANDS_OFF=legal"),
    *("--set", "cleanUp.enabled=true,cleanUp.batch=21"),  # More than the default --max-volumes.
)
NAMESPACE = "restricted-jobs"
pytestmark = pytest.mark.slow


def run(*words, **options):
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_volmedic_on_path(env):
    short_waits = {"VOLMEDIC_STUCK_AFTER": "0s", "VOLMEDIC_GRACE": "1s"}
    return env | short_waits | {"PATH": f"{Path(VOLMEDIC).parent}:{env['PATH']}"}


class Release:
    """The chart, installed by the real helm in a namespace that enforces the restricted level."""

    def __init__(self, cli):
        self._cli = cli

    def kubectl(self, *words, **options):
        return run("kubectl", "-n", NAMESPACE, *words, env=self._cli.env, **options)

    def helm(self, *words):
        return run(tool("helm"), "-n", NAMESPACE, *words, env=self._cli.env)

    def pod_of(self, kind, name):
        """Returns the pod's containers, and the environment of its service account."""
        spec = json.loads(self.kubectl("get", kind, name, "-o", "json"))["spec"]
        pod = spec.get("jobTemplate", {"spec": spec})["spec"]["template"]["spec"]
        manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod}
        self.kubectl("create", "--dry-run=server", "-f", "-", input=json.dumps(manifest))
        config = json.loads(Path(self._cli.env["KUBECONFIG"]).read_text())
        token = self.kubectl("create", "token", pod["serviceAccountName"]).strip()
        config["users"][0]["user"] = {"token": token}
        (kubeconfig := self._cli.home / f"{name}.json").write_text(json.dumps(config))
        env = with_volmedic_on_path(self._cli.env) | {"KUBECONFIG": str(kubeconfig)}
        return pod["containers"], env


@pytest.fixture
def release(world, cli):
    if not world.api.get("namespaces", NAMESPACE):
        level = {"pod-security.kubernetes.io/enforce": "restricted"}
        world.api.create("namespaces", NAMESPACE, {"labels": level})
    installed = Release(cli)
    installed.helm("install", "volmedic", CHART, *VALUES)
    yield installed
    installed.helm("uninstall", "volmedic")


def test_the_chart_passes_lint_and_by_default_has_only_the_read_role(tmp_path):
    env = {"HOME": str(tmp_path)}
    identities = "monitor.awsRoleArn=arn,cleanUp.azureClientId=id,cleanUp.webhookSecret=hook"
    everything = (*VALUES, "--set", f"{identities},monitor.prometheusOperator.enabled=true")
    run(tool("helm"), "lint", "--strict", CHART, *everything, env=env)

    def rendered(*values):
        text = run(tool("helm"), "template", "volmedic", CHART, *values, env=env)
        return list(yaml.safe_load_all(text))

    default = rendered("--set", "image=volmedic:test")
    assert [rule for each in default for rule in each.get("rules", ())] == rules("read")
    full = rendered(*everything)
    granted = [rule for each in full for rule in each.get("rules", ())]
    assert sorted(map(str, granted)) == sorted(map(str, rules("read", "clean-up", "record")))
    (alerts,) = (each["spec"] for each in full if each["kind"] == "PrometheusRule")
    assert alerts == yaml.safe_load((CHART / "alerts.yaml").read_text())
    assert str(full).count("azure.workload.identity/") == 2 and "role-arn" in str(full)


@pytest.mark.parametrize(
    "value",
    [
        "monitor.intervalSeconds=5m",
        "monitor.intervalSeconds=null",
        "monitor.prometheusOperator.enabled=no",
        "cleanUp.batch=0",
        "cleanUp.batch=null",
        "cleanUp.enabled=no",
        "cleanUp.keepSnapshots=month",
    ],
)
def test_the_chart_rejects_a_value_that_it_would_misread(tmp_path, value):
    words = [tool("helm"), "template", "volmedic", CHART, "--set", f"image=x,{value}"]
    done = subprocess.run(words, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode and value.rpartition(".")[2].partition("=")[0] in done.stderr


def scrape(containers, env, directory):
    """Runs both containers' commands, and returns the metrics that the pod serves."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    substitutes = {"$(POD_IP)": "127.0.0.1", "9090": port, "python": sys.executable}
    commands = ([substitutes.get(word, word) for word in each["command"]] for each in containers)
    processes = [
        subprocess.Popen(each, env=env, cwd=directory, start_new_session=True) for each in commands
    ]

    def read():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(f"http://127.0.0.1:{port}/metrics.txt") as reply:
            assert reply.headers.get_content_type() == "text/plain"
            return reply.read().decode()
        return None

    try:
        return wait_until(read, "the metrics", 120)
    finally:
        for process in processes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def assert_rules_fire(series, minute, expected_labels, directory):
    firing = {
        "expr": 'group by (alertname, cluster) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minute}m",
        "exp_samples": [{"labels": f"{{{labels}}}", "value": 1} for labels in expected_labels],
    }
    inputs = [{"series": name, "values": values} for name, values in series.items()]
    test = {"interval": "1m", "input_series": inputs, "promql_expr_test": [firing]}
    document = {"rule_files": [str(CHART / "alerts.yaml")], "tests": [test]}
    (directory / "test.yaml").write_text(yaml.safe_dump(document))
    run(tool("promtool"), "test", "rules", directory / "test.yaml")


def assert_firing_alerts(metrics, expected_names, directory):
    """Has promtool evaluate the rules, after these metrics were scraped for 15 minutes."""
    run(tool("promtool"), "check", "metrics", input=metrics + "\n")
    samples = (line.rsplit(" ", 1) for line in metrics.splitlines() if not line.startswith("#"))
    series = {name: f"{float(value):f}+0x15" for name, value in samples}
    assert_rules_fire(series, 15, [f'alertname="{name}"' for name in expected_names], directory)


def test_a_monitor_that_stops_fires_an_alert_and_one_that_is_replaced_does_not(tmp_path):
    metric = 'volmedic_last_run_timestamp_seconds{command="diagnose",cluster="%s",pod="%s"}'
    series = {
        metric % ("stopped", "first"): "0+60x10",
        metric % ("replaced", "first"): "0+60x10",
        metric % ("replaced", "second"): "_x11 660+60x50",
    }
    assert_rules_fire(series, 60, ['alertname="VolmedicHasNotRun",cluster="stopped"'], tmp_path)


def test_the_monitor_fires_the_alert_for_a_stuck_disk(world, cli, release, no_changes):
    disks.dangling(world)
    containers, env = release.pod_of("deployment", "volmedic-monitor")
    limit_cloud_to(world, "read")
    with no_changes():
        metrics = scrape(containers, env, cli.home)
        assert cli.fix(env=env).code != 0

    assert 'volmedic_look_complete{command="diagnose"} 1' in metrics
    assert_firing_alerts(metrics, ["VolumeStuck"], cli.home)
    from_preflight = re.sub(r'(volmedic_finding.*command=)"diagnose"', r'\1"preflight"', metrics)
    assert_firing_alerts(from_preflight, [], cli.home)
    without_diagnose = metrics.replace('"diagnose"', '"preflight"')
    assert_firing_alerts(without_diagnose, ["VolmedicHasNotRun"], cli.home)


def test_the_clean_up_clears_a_backlog_and_expires_its_snapshots(world, cli, release):
    staged = outages.backlog(world, orphans=2)
    ((container,), env) = release.pod_of("cronjob", "volmedic-clean-up")
    limit_cloud_to(world, "clean-up")

    assert container["env"] == [{"name": "VOLMEDIC_HANDS_OFF", "value": "legal"}]

    def may_not_write_other_configmaps():
        words = ["kubectl", "-n", "kube-system", "create", "cm", "aws-auth", "--dry-run=server"]
        return b"AdmissionPolicy" in subprocess.run(words, env=env, capture_output=True).stderr

    wait_until(may_not_write_other_configmaps, "the admission policy")

    def run_job():
        return cli(*container["command"][1:], env=env, expect=0).text

    first_night = run_job()
    assert "--batch left 3" in first_night and "Warning" not in first_night
    run_job()
    assert set(staged.unused_disks) & set(world.cloud.disks()) == set(staged.unused_disks[24:])
    assert all(world.cloud.snapshots_of(each) for each in staged.unused_disks[:24])
    world.cloud.age_snapshots(31 * 86400)
    run_job()
    run_job()
    assert not any(world.cloud.snapshots_of(each) for each in staged.unused_disks)
    assert "Not resolved" not in run_job()  # Only the orphans are left, and they are informational.


def test_the_roles_are_valid(aws, cli):
    files = [f"--filename={path}" for path in ACCESS.glob("rbac-*")]
    assert "volmedic-clean-up" in run("kubectl", "apply", "--dry-run=server", *files, env=cli.env)


def test_the_workflows_pass_actionlint():
    files = sorted(WORKFLOWS.glob("*.yaml"))
    assert files and run(tool("actionlint"), *files) == ""


@pytest.mark.parametrize(
    ("cloud", "stage", "target", "allow"),
    [
        ("aws", disks.stuck_detaching, f"pvc db/{CLAIM}", "force-detach"),
        ("aws", disks.unreachable_node, "node node-a", "stop-instance,evict,force-detach"),
        ("azure", disks.unreachable_node, "node node-a", "stop-instance,evict,force-detach"),
    ],
)
def test_a_workflow_plans_with_the_read_role_and_applies_with_the_repair_role(
    request, cli, sandbox, cloud, stage, target, allow
):
    stage(world := request.getfixturevalue(cloud))
    jobs = yaml.safe_load((WORKFLOWS / f"repair-{cloud}.yaml").read_text())["jobs"]
    assert "READ_" in str(jobs["plan"]) and "REPAIR_" not in str(jobs["plan"])
    inputs = {"TARGET": target, "ALLOW": allow, "GITHUB_STEP_SUMMARY": "summary.md"}
    for job, role in (("plan", "read"), ("apply", "repair")):
        (script,) = (step["run"] for step in jobs[job]["steps"] if "name" in step)
        with with_roles(sandbox, role) as limited:
            env = with_volmedic_on_path(cli.env | limited) | inputs
            run("bash", "-e", "-c", script, env=env, cwd=cli.home)
    world.await_running(POD, NEW_NODE)
    assert "## stuck-attachment (resolved)" in (cli.home / "summary.md").read_text()
