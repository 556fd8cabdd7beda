"""Inside a pod there is no kubeconfig. A mount namespace gives the run a pod's files."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from runbooks.sandbox.incidents import disks
from runbooks.sandbox.incidents.disks import CLAIM, NEW_NODE, POD
from tests.harness import NOW, VOLMEDIC

PRIVATELY = ("unshare", "--map-root-user", "--mount")
AS_A_POD = """
set -e
mount -t tmpfs none /var/run
mkdir -p /var/run/secrets/kubernetes.io
cp -r serviceaccount /var/run/secrets/kubernetes.io
exec "$@"
"""


def test_a_pods_service_account_is_enough(aws, cli, sandbox):
    if not shutil.which("unshare") or subprocess.run([*PRIVATELY, "true"]).returncode:
        pytest.skip("this system allows no private mount namespace")
    disks.dangling(aws)
    config = json.loads(Path(cli.env.pop("KUBECONFIG")).read_text())
    server, account = (
        urlsplit(config["clusters"][0]["cluster"]["server"]),
        cli.home / "serviceaccount",
    )
    account.mkdir()
    (account / "token").write_text(sandbox.plane.tokens["oncall"])
    (account / "namespace").write_text("db")
    shutil.copy(sandbox.plane.identity.certificate, account / "ca.crt")
    env = {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": str(server.port)}
    fix = (VOLMEDIC, "fix", "pvc", CLAIM, *NOW, "--yes", "-o", "json")
    done = subprocess.run(
        [*PRIVATELY, "sh", "-c", AS_A_POD, "sh", *fix],
        env=cli.env | env,
        cwd=cli.home,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["context"] == "in-cluster" and "--context" not in done.stdout
    aws.await_running(POD, NEW_NODE)
