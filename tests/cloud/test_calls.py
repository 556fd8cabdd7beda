"""The providers and the real SDKs against the stand-in clouds, with no cluster."""

import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cloud.dialects import DIALECTS, parse_disk, parse_vm
from cloud.model import PowerState
from cloud.protocol import (
    CANNOT_STOP,
    CloudChange,
    CloudError,
    CloudReadRequest,
    ProviderSettings,
    Verb,
)
from cloud.providers import connect
from runbooks.engine.calls import Calls
from runbooks.sandbox.api import wait_until
from runbooks.sandbox.aws import Aws
from runbooks.sandbox.azure import Azure
from runbooks.sandbox.session import endpoint_of
from runbooks.sandbox.tls import make_identity
from runbooks.sandbox.wire import Fault, Reply, Server, Wire
from runbooks.ui.progress import ProgressDisplay
from runbooks.ui.terminal import Terminal

NOWHERE = "vol-0123456789abcdef0"


class Rig:
    """One stand-in cloud with one VM and one disk on it."""

    def __init__(self, name):
        self.name = name
        self.wire = Wire()
        self.cloud = {"aws": Aws, "azure": Azure}[name](self.wire, lambda disk: disk == self.disk)
        self.vm, self.disk = self.cloud.add_vm("node-a"), self.cloud.add_disk()
        self.cloud.attach_directly(self.disk, self.vm)
        self.nodes = [self.vm]
        self._endpoint = endpoint_of(self.cloud)
        self.damage = None
        self._provider = None

    def answer(self, request):
        reply = self._endpoint.answer(request)
        return (
            self.damage(reply) if self.damage and not request.path.startswith("/token") else reply
        )

    @property
    def provider(self):
        access = ProviderSettings(
            Calls(ProgressDisplay(Terminal(), (), False)), zones=self.cloud.zones
        )
        self._provider = self._provider or connect(self.name, access)
        return self._provider

    def read(self, *disks):
        vms = tuple(parse_vm(self.cloud.provider_id(vm)) for vm in self.nodes)
        wanted = CloudReadRequest(
            disks=frozenset(map(parse_disk, (self.disk, *disks))),
            vms=frozenset(vms),
            cluster_vms=vms,
        )
        return self.provider.read(wanted)

    def view(self, *disks):
        return DIALECTS[self.name].decode(self.read(*disks))

    def change(self, verb, *disks, **more):
        vm = parse_vm(self.vm)
        uid = self.view().vms[vm].unique_id
        return CloudChange(verb, vm, tuple(map(parse_disk, disks)), uid, **more)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    servers = []

    def start(name):
        made, identity = Rig(name), make_identity(tmp_path)
        servers.append(server := Server(made.answer, identity))
        for variable in list(os.environ):
            if variable.upper().startswith(("AWS_", "AZURE_")) or "PROXY" in variable.upper():
                monkeypatch.delenv(variable)
        environment = {
            "HOME": tmp_path,
            "AWS_ACCESS_KEY_ID": "sandbox",
            "AWS_SECRET_ACCESS_KEY": "sandbox",
            "AWS_ENDPOINT_URL": server.url,
            "AWS_CA_BUNDLE": identity.certificate,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AZURE_RESOURCE_MANAGER_URL": server.url,
            "AZURE_TOKEN_CREDENTIALS": "ManagedIdentityCredential",
            "IDENTITY_ENDPOINT": f"{server.url}/token",
            "IDENTITY_HEADER": "sandbox",
            "REQUESTS_CA_BUNDLE": identity.certificate,
        }
        for variable, value in environment.items():
            monkeypatch.setenv(variable, str(value))
        return made

    yield start
    for server in servers:
        server.stop()


def failure(call):
    with pytest.raises(CloudError) as caught:
        call()
    return caught.value


def fail_calls(wire, applies):
    wire.hooks.append(lambda call: Fault.FAIL if applies(call) else None)


def test_gone_needs_the_answer_to_a_call_by_id(rig):
    aws = rig("aws")
    fail_calls(aws.wire, lambda call: "VolumeId.1" in call.detail)
    reading = aws.read(NOWHERE)
    assert reading.absent == [] and NOWHERE in reading.temporarily_unread[0]
    aws.wire.hooks.clear()
    assert aws.read(NOWHERE).absent == [NOWHERE]


def test_a_disk_that_nothing_places_is_gone_only_if_every_region_says_so(rig):
    aws = rig("aws")
    aws.nodes.append(aws.cloud.add_vm("node-far", aws.cloud.far_zone))
    far = aws.cloud.add_disk(zone=aws.cloud.far_zone)
    view = aws.view(far, NOWHERE)
    assert view.absent_refs == {parse_disk(NOWHERE)}
    assert view.region_of(parse_disk(far)) == "us-east-2"
    assert view.region_of(parse_disk(aws.disk)) == view.region == "eu-west-1"

    fail_calls(aws.wire, lambda call: call.detail["region"] == "us-east-2")
    placed = "aws://eu-west-1a/vol-0123456789abcdef1"
    reading = aws.read(far, NOWHERE, placed)
    assert reading.absent == [parse_disk(placed).id]
    assert reading.temporarily_unread[0].startswith("us-east-2 ")


def test_calls_do_not_grow_with_what_is_healthy_or_known_to_be_gone(rig):
    aws = rig("aws")
    aws.read(NOWHERE)
    aws.wire.calls.clear()
    aws.nodes += [aws.cloud.add_vm(f"node-{n}") for n in range(8)]
    assert aws.read(NOWHERE, *(aws.cloud.add_disk() for _ in range(20))).absent == [NOWHERE]
    assert sorted(call.name for call in aws.wire.calls) == ["DescribeInstances", "DescribeVolumes"]


def test_a_vanished_instance_hides_no_neighbour_during_an_outage(rig):
    aws = rig("aws")
    vanished, stranded = aws.cloud.add_vm("b"), aws.cloud.add_vm("c", aws.cloud.zones[1])
    vms = [parse_vm(aws.cloud.provider_id(vm)) for vm in (aws.vm, vanished, stranded)]
    aws.cloud.destroy(vanished)
    aws.cloud.disrupted_zones.add(aws.cloud.zones[1])
    view = DIALECTS["aws"].decode(aws.provider.read(CloudReadRequest(vms=frozenset(vms))))
    assert list(map(view.power, vms)) == [PowerState.RUNNING, PowerState.GONE, PowerState.UNKNOWN]


def test_a_spot_instance_cannot_be_stopped_but_can_be_terminated(rig):
    aws = rig("aws")
    aws.cloud.make_spot(aws.vm)
    refusal = failure(lambda: aws.provider.start(aws.change(Verb.STOP)))
    assert (refusal.code, refusal.retryable) == (CANNOT_STOP, False)

    vm, terminate = parse_vm(aws.vm), aws.change(Verb.TERMINATE)
    assert aws.provider.missing_rights(terminate) == []
    assert aws.view().vms[vm].stoppable is None and aws.view().power(vm) is PowerState.RUNNING
    aws.provider.start(terminate)
    assert aws.view().power(vm) is PowerState.STOPPING
    wait_until(
        lambda: aws.cloud.tick() or aws.view().power(vm) is PowerState.GONE, "the instance to go"
    )
    assert aws.view().disks[parse_disk(aws.disk)].is_unattached and aws.cloud.harm == []


@pytest.mark.parametrize("name", DIALECTS)
def test_a_disk_that_would_be_deleted_with_its_vm_is_seen_so(rig, name):
    made = rig(name)
    pair = parse_disk(made.disk), parse_vm(made.vm)
    assert not any(link.deleted_with_vm for link in made.view().attachments_between(*pair))
    made.cloud.delete_with_vm(made.disk)
    seen = [link.deleted_with_vm for link in made.view().attachments_between(*pair)]
    assert seen == ([True, True] if name == "aws" else [False, True])


DAMAGE = {
    "a web page": lambda reply: Reply(200, b"<html><body>Sign in</body></html>"),
    "a proxy's refusal": lambda reply: Reply(403, b"<html><body>Blocked</body></html>"),
    "half": lambda reply: Reply(200, reply.body[: len(reply.body) // 2], reply.headers),
    "nothing": lambda reply: Reply(200, b"", reply.headers),
    "another document": lambda reply: Reply(200, b"[1]", reply.headers),
}


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize("name", DIALECTS)
def test_a_garbled_reply_is_an_error_that_may_pass(rig, name, how):
    made = rig(name)
    made.damage = DAMAGE[how]
    error = failure(made.read)
    assert error.retryable and "invalid reply" in error.message


def test_a_bad_date_is_a_garbled_reply(rig, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = self.rfile.read(int(self.headers["Content-Length"])).decode()
            action = request.partition("&")[0].removeprefix("Action=")
            self.send_response_only(200)
            self.send_header("Date", "soon")
            self.end_headers()
            self.wfile.write(f"<{action}Response/>".encode())

    aws = rig("aws")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        error = failure(aws.read)
        server.shutdown()
    assert error.retryable and "Date" in error.message


@pytest.mark.parametrize("name", DIALECTS)
def test_credentials_that_stay_expired_are_a_final_error(rig, name):
    made = rig(name)
    made.read()
    made.wire.hooks.append(lambda call: Fault.EXPIRE)
    error = failure(made.read)
    assert not error.retryable and "expired" in error.message


def test_a_write_is_not_sent_again_with_renewed_credentials(rig):
    aws = rig("aws")
    detach = aws.change(Verb.DETACH, aws.disk)
    aws.wire.inject("DetachVolume", Fault.EXPIRE)
    assert failure(lambda: aws.provider.start(detach)).retryable
    assert sum(call.write for call in aws.wire.calls) == 1
    assert not failure(lambda: aws.provider.start(detach)).retryable


def test_an_earlier_force_is_not_asked_for_again(rig):
    azure = rig("azure")
    other = azure.cloud.add_disk()
    azure.cloud.attach_directly(other, azure.vm)
    for entry in azure.cloud.vms[azure.vm.lower()].entries:
        entry["detachOption"] = "ForceDetach"
    azure.provider.start(azure.change(Verb.DETACH, azure.disk))
    (update,) = (call for call in azure.wire.calls if call.write)
    sent = update.detail["properties"]["storageProfile"]["dataDisks"]
    assert [(each["toBeDetached"], each.get("detachOption")) for each in sent] == [
        (True, None),
        (False, None),
    ]


def test_an_update_takes_no_disk_that_its_change_does_not_name(rig):
    azure = rig("azure")
    other = azure.cloud.add_disk()
    azure.cloud.attach_directly(other, azure.vm)
    azure.cloud.vms[azure.vm.lower()].entry(other).update(
        toBeDetached=True, detachOption="ForceDetach"
    )
    error = failure(lambda: azure.provider.start(azure.change(Verb.FORCE_DETACH, azure.disk)))
    assert error.retryable and parse_disk(other).name in error.message
    assert not any(call.write for call in azure.wire.calls)

    named = azure.change(Verb.FORCE_DETACH, azure.disk, pending_detaches=(parse_disk(other),))
    azure.provider.start(named)
    (update,) = (call for call in azure.wire.calls if call.write)
    sent = update.detail["properties"]["storageProfile"]["dataDisks"]
    assert [each.get("detachOption") for each in sent] == ["ForceDetach", None]
