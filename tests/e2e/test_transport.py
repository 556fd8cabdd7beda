"""The way to the API server: damaged replies, expiring credentials, old CAs and proxies."""

import json
import select
import socket
import socketserver
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from runbooks.sandbox.incidents import disks
from runbooks.sandbox.tls import Identity
from runbooks.sandbox.wire import Fault, Reply, Server
from tests.e2e.test_errors import edited_kubeconfig, giving, with_plugin

PRIVATE_NAME = "api.cluster.invalid"


@pytest.fixture
def proxy(cli, sandbox):
    """Puts `damage(request, forward)` before the API server, and gives the CLI its kubeconfig."""
    kubeconfig = json.loads(Path(cli.env["KUBECONFIG"]).read_text())
    upstream = kubeconfig["clusters"][0]["cluster"]
    pool = urllib3.PoolManager(ca_certs=upstream["certificate-authority"], maxsize=16)
    servers = []

    def forward(request):
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        url = upstream["server"] + request.path
        reply = pool.request(request.method, url, body=request.body or None, headers=headers)
        return Reply(reply.status, reply.data)

    def start(damage=lambda request, forward: forward(request), identity=sandbox.plane.identity):
        servers.append(Server(lambda request: damage(request, forward), identity))
        use_cluster(cli, server=servers[-1].url)
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def use_cluster(cli, **fields):
    cli.env["KUBECONFIG"] = edited_kubeconfig(
        cli, lambda config: config["clusters"][0]["cluster"].update(fields)
    )


def editing_lists(kind, edit):
    def damage(request, forward):
        reply = forward(request)
        if f"/{kind}?" not in request.path:
            return reply
        page = json.loads(reply.body)
        edit(page)
        return Reply.json(200, page)

    return damage


def test_null_is_absent(aws, cli, proxy):
    def add_nulls(page):
        page["metadata"]["continue"] = None
        for node in page["items"]:
            node["metadata"]["annotations"] = node["spec"]["taints"] = None
            node["status"]["conditions"].append(None)
        page["items"].append(None)

    disks.running_database(aws)
    proxy(editing_lists("nodes", add_nulls))
    assert cli.diagnose(expect=0).json["unchecked"] == []


def test_an_odd_object_is_named(aws, cli, proxy):
    odd = {"metadata": {"name": "odd", "namespace": "web"}, "spec": {"nodeName": ["hunter2"]}}
    disks.running_database(aws)
    proxy(editing_lists("pods", lambda page: page["items"].append(odd)))
    (gap,) = cli.diagnose(expect=1).json["unchecked"]
    assert "web/odd" in gap["reason"] and "hunter2" not in gap["reason"]


GARBLED = {
    "a web page": lambda reply: Reply(200, b"<html>Sign in</html>"),
    "truncated": lambda reply: Reply(200, reply.body[: len(reply.body) // 2]),
    "unexpected JSON": lambda reply: Reply.json(200, {"kind": "Status", "metadata": {}}),
    "Bad Gateway": lambda reply: Reply(502, b"<html>nginx</html>"),
}


@pytest.mark.parametrize("says", GARBLED)
def test_a_garbled_list_is_unchecked(aws, cli, proxy, says):
    def damage(request, forward):
        reply = forward(request)
        return GARBLED[says](reply) if "/pods?" in request.path else reply

    proxy(damage)
    assert says in cli.diagnose(expect=1).json["unchecked"][0]["reason"]


def test_a_reply_that_is_cut_once_is_asked_for_again(aws, cli, proxy):
    cuts = [Reply(200, b'{"items": [')]
    proxy(lambda r, forward: cuts.pop() if cuts and "/pods?" in r.path else forward(r))
    assert cli.diagnose(expect=0).json["unchecked"] == [] and not cuts


def test_a_date_header_that_is_no_date(aws, cli, proxy):
    server = proxy()
    server.RequestHandlerClass = type(
        "Undated", (server.RequestHandlerClass,), {"date_time_string": lambda self: "soon"}
    )
    assert "Date header" in cli.diagnose(expect=1).text


def test_a_garbled_answer_to_a_write_does_not_end_the_repair(aws, cli, proxy):
    pages = [Reply(200, b"<html>OK</html>")]

    def damage(request, forward):
        reply = forward(request)
        locking = request.method == "POST" and request.path.endswith("/leases")
        return pages.pop() if locking and pages else reply

    staged = disks.dangling(aws)
    proxy(damage)
    assert cli.fix(*staged.target, expect=0).findings[0]["resolved"] and not pages


def test_an_odd_access_review(aws, cli, proxy):
    proxy(lambda r, forward: Reply.json(201, {}) if "selfsubject" in r.path else forward(r))
    assert "selfsubjectaccessreviews" in cli("doctor", expect=1).text


def test_a_denial_names_the_right(aws, cli, sandbox):
    sandbox.wire.inject("list volumeattachments", Fault.DENY)
    reason = cli.diagnose(expect=1).json["unchecked"][0]["reason"]
    assert "the right to list volumeattachments.storage.k8s.io across the cluster" in reason


def test_a_plugin_is_run_again_when_its_token_is_refused(aws, cli, sandbox):
    runs, good = cli.home / "runs", giving(sandbox.plane.tokens["oncall"])
    script = f"if [ -e {runs} ]; then {good}; else {giving('revoked')}; fi; echo >> {runs}"
    cli.diagnose("--kubeconfig", with_plugin(cli, script), expect=0)
    assert runs.read_text() == "\n" * 2


def test_a_plugin_whose_tokens_never_work_is_run_again_only_once(aws, cli):
    runs = cli.home / "runs"
    script = f"echo >> {runs}; {giving('PID')} | sed s/PID/$$/"
    assert "Sign in again" in cli.diagnose("--kubeconfig", with_plugin(cli, script), expect=1).text
    assert runs.read_text() == "\n" * 2


def test_a_token_file_that_is_rotated_in_mid_repair(aws, cli, sandbox, proxy):
    token, good = cli.home / "token", sandbox.plane.tokens["oncall"]
    token.write_text("first\n")

    def expire_at_the_first_write(request, forward):
        if request.method == "POST" and request.path.endswith("/leases"):
            token.with_name("next").write_text("second\n")
            token.with_name("next").replace(token)
        if request.headers["authorization"] == f"Bearer {token.read_text().strip()}":
            request.headers["authorization"] = f"Bearer {good}"
        return forward(request)

    staged = disks.dangling(aws)
    proxy(expire_at_the_first_write)
    path = edited_kubeconfig(cli, lambda c: c["users"][0].update(user={"tokenFile": str(token)}))
    assert cli.fix(*staged.target, "--kubeconfig", path, expect=0).findings[0]["resolved"]
    assert token.read_text() == "second\n"


def old_style_identity(directory):
    """A CA and its server's certificate, with no key usage and no key identifiers."""
    directory.mkdir()
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer, now = x509.Name.from_rfc4514_string("CN=kubernetes"), datetime.now(UTC)

    def write(name, subject, its_key, extension):
        certificate = (
            x509.CertificateBuilder(issuer, subject, its_key.public_key(), 1)
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(extension, critical=True)
            .sign(ca_key, hashes.SHA256())
        )
        (directory / name).write_bytes(certificate.public_bytes(serialization.Encoding.PEM))

    write("ca.crt", issuer, ca_key, x509.BasicConstraints(ca=True, path_length=None))
    names = x509.SubjectAlternativeName([x509.DNSName(PRIVATE_NAME)])
    write("tls.crt", x509.Name.from_rfc4514_string("CN=kube-apiserver"), key, names)
    (directory / "tls.key").write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
    )
    return str(directory / "ca.crt"), Identity(directory / "tls.crt", directory / "tls.key")


STRICT_AS_IN_PYTHON_3_13 = """
import ssl
import urllib3.connection

def strict(make):
    def made(*args, **options):
        context = make(*args, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context
    return made

ssl.create_default_context = strict(ssl.create_default_context)
urllib3.connection.create_urllib3_context = strict(urllib3.connection.create_urllib3_context)
"""


def test_an_old_ca_is_accepted_and_still_verified(aws, cli, proxy):
    (cli.home / "sitecustomize.py").write_text(STRICT_AS_IN_PYTHON_3_13)
    cli.env["PYTHONPATH"] += f":{cli.home}"
    ca, identity = old_style_identity(cli.home / "ours")
    proxy(identity=identity)
    use_cluster(cli, **{"certificate-authority": ca, "tls-server-name": PRIVATE_NAME})
    cli.diagnose(expect=0)
    use_cluster(cli, **{"tls-server-name": "other.invalid"})
    assert "mismatch" in cli.diagnose(expect=1).text
    other_ca, _ = old_style_identity(cli.home / "theirs")
    use_cluster(cli, **{"certificate-authority": other_ca, "tls-server-name": PRIVATE_NAME})
    assert "certificate verify failed" in cli.diagnose(expect=1).text
    use_cluster(cli, **{"insecure-skip-tls-verify": True})
    cli.diagnose(expect=0)


class Socks(socketserver.BaseRequestHandler):
    """SOCKS 5 with no sign-in, for which every name is the loopback address."""

    def take(self, count):
        return self.request.recv(count, socket.MSG_WAITALL)

    def handle(self):
        self.take(self.take(2)[1])
        self.request.sendall(b"\x05\x00")
        by_name = self.take(4)[3] == 3
        self.server.asked_for.add(self.take(self.take(1)[0] if by_name else 4))
        with socket.create_connection(("127.0.0.1", int.from_bytes(self.take(2)))) as far:
            self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
            other = {self.request: far, far: self.request}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


def test_a_socks_proxy_is_given_the_name_to_resolve(aws, cli, proxy):
    ca, identity = old_style_identity(cli.home / "ours")
    port = proxy(identity=identity).server_port
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as socks:
        socks.asked_for, socks.daemon_threads = set(), True
        threading.Thread(target=socks.serve_forever, daemon=True).start()
        fields = {
            "server": f"https://localhost:{port}",
            "tls-server-name": PRIVATE_NAME,
            "certificate-authority": ca,
            "proxy-url": f"socks5://127.0.0.1:{socks.server_address[1]}",
        }
        use_cluster(cli, **fields)
        result = cli.diagnose()
        socks.shutdown()
    assert (result.code, socks.asked_for) == (0, {b"localhost"})
