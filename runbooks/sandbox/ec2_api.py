"""The EC2 endpoint: moto answers, and this layer adds the paging and refusals that it lacks."""

import re
import uuid
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl
from xml.etree import ElementTree

from runbooks.sandbox.wire import Call, Fault, Reply, Request

if TYPE_CHECKING:
    from runbooks.sandbox.aws import Aws

REGION = "eu-west-1"
ACCOUNT = "111122223333"
ACCESS_KEY = "sandbox"
_OTHER_ACCOUNT = "999999999999"  # where any other access key lands
_MOST_FILTER_VALUES = 200
_STOP_TAKES = 0.5
_PAGED = {"DescribeVolumes": "volumeSet", "DescribeSnapshots": "snapshotSet"}
_REFUSALS = {
    Fault.FAIL: (500, "InternalError", "An internal error has occurred."),
    Fault.THROTTLE: (503, "RequestLimitExceeded", "Request limit exceeded."),
    Fault.DENY: (403, "UnauthorizedOperation", "You are not authorized to do this."),
    Fault.EXPIRE: (400, "RequestExpired", "Request has expired."),
}


def _xml(status: int, body: str) -> Reply:
    headers = {"Content-Type": "text/xml", "x-amzn-RequestId": str(uuid.uuid4())}
    return Reply(status, body.encode(), headers)


def _error(status: int, code: str, message: str) -> Reply:
    error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    request = f"<RequestID>{uuid.uuid4()}</RequestID>"
    return _xml(status, f"<Response><Errors>{error}</Errors>{request}</Response>")


def _success(action: str, body: str) -> Reply:
    request = f"<requestId>{uuid.uuid4()}</requestId>"
    return _xml(200, f"<{action}Response>{request}{body}</{action}Response>")


class Ec2Api:
    def __init__(self, cloud: "Aws") -> None:
        self._cloud = cloud
        self._by_client_token: dict[str, Reply] = {}

    def answer(self, request: Request) -> Reply | None:
        params = dict(parse_qsl(request.body.decode()))
        action = params.get("Action", "")
        changes = not action.startswith(("Describe", "Get")) and params.get("DryRun") != "true"
        return self._cloud.wire.carry(
            Call("ec2", action, changes, params),
            lambda: self._serve(request, params, changes),
            lambda fault: _error(*_REFUSALS[fault]),
        )

    def _serve(self, request: Request, params: dict[str, str], changes: bool) -> Reply:
        scope = re.search(r"Credential=([^/]+)/\d+/([^/]+)/", request.headers["authorization"])
        key, region = scope.groups() if scope else ("", REGION)
        account = ACCOUNT if key == ACCESS_KEY else _OTHER_ACCOUNT
        action = params["Action"]
        if action == "GetCallerIdentity":
            who = f"<Account>{account}</Account><Arn>arn:aws:iam::{account}:user/oncall</Arn>"
            return _success(action, f"<GetCallerIdentityResult>{who}</GetCallerIdentityResult>")
        if sum(".Value." in name for name in params) > _MOST_FILTER_VALUES:
            return _error(400, "FilterLimitExceeded", "Too many filter values.")
        with self._cloud.lock:
            if changes and (account, region) == (ACCOUNT, REGION):
                return self._change(request, params)
            reply = _moto(request, account, region)
        if action in _PAGED and reply.status == 200:
            return self._page(reply, _PAGED[action], params)
        return reply

    def _change(self, request: Request, params: dict[str, str]) -> Reply:
        cloud, action, disk = self._cloud, params["Action"], params.get("VolumeId", "")
        if disk and disk not in cloud.backend.volumes:
            return _error(400, "InvalidVolume.NotFound", f"The volume '{disk}' does not exist.")
        if action == "DetachVolume":
            return self._detach(disk, params.get("InstanceId"), params.get("Force") == "true")
        if action == "StopInstances":
            return self._stop(params["InstanceId.1"])
        if action == "CreateSnapshot":
            return self._snapshot(request, disk)
        if action == "DeleteVolume":
            cloud.watch_delete(disk)
        token = params.get("ClientToken") or str(uuid.uuid4())
        if token not in self._by_client_token:
            self._by_client_token[token] = _moto(request, ACCOUNT, REGION)
        return self._by_client_token[token]

    def _detach(self, disk: str, vm: str | None, force: bool) -> Reply:
        attachment = self._cloud.backend.volumes[disk].attachment
        if attachment is None:
            return _error(400, "IncorrectState", f"Volume '{disk}' is in the 'available' state.")
        holder = attachment.instance
        if vm not in (None, holder.id):
            return _error(400, "InvalidAttachment.NotFound", f"{disk} is not attached to {vm}.")
        if attachment.device == holder.root_device_name and holder.state != "stopped":
            return _error(400, "IncorrectState", f"Unable to detach root volume '{disk}'.")
        self._cloud.begin_detach(disk, holder.id, force)
        return _success("DetachVolume", f"<volumeId>{disk}</volumeId><status>detaching</status>")

    def _stop(self, vm: str) -> Reply:
        cloud = self._cloud
        if not cloud.backend.get_multi_instances_by_id([vm]):
            return _error(400, "InvalidInstanceID.NotFound", f"{vm} does not exist.")

        def finish() -> None:
            if cloud.is_running(vm):
                cloud.set_running(vm, False)

        if cloud.is_running(vm):
            state = cloud.backend.get_instance(vm).instance_state
            state.name, state.code = "stopping", 64
            cloud.later(_STOP_TAKES, finish)
        return _success("StopInstances", "<instancesSet/>")

    def _snapshot(self, request: Request, disk: str) -> Reply:
        cloud, habits = self._cloud, self._cloud.habits[disk]
        cloud.watch_snapshot(disk)
        reply = _moto(request, ACCOUNT, REGION)
        snapshot = list(cloud.backend.snapshots.values())[-1]
        snapshot.status = "pending"
        outcome = "error" if habits.snapshot_fails else "completed"
        cloud.later(habits.snapshot_takes, lambda: setattr(snapshot, "status", outcome))
        return reply

    def _page(self, reply: Reply, collection: str, params: dict[str, str]) -> Reply:
        assert isinstance(reply.body, bytes)
        root = ElementTree.fromstring(re.sub(rb' xmlns="[^"]*"', b"", reply.body))
        items = root.find(collection)
        if items is None:
            return reply
        start = int(params.get("NextToken", 0))
        end = start + min(int(params.get("MaxResults", 10**6)), self._cloud.page_size)
        if end < len(items):
            ElementTree.SubElement(root, "nextToken").text = str(end)
        items[:] = items[start:end]
        return _xml(200, ElementTree.tostring(root, encoding="unicode"))


def _moto(request: Request, account: str, region: str) -> Reply:
    from moto.core.request import Request as MotoRequest
    from moto.ec2.responses import EC2Response

    headers = {**request.headers, "x-moto-account-id": account}
    del headers["host"]
    incoming: Any = MotoRequest.from_values(
        base_url=f"https://ec2.{region}.amazonaws.com",  # moto reads the region off it
        method="POST",
        headers=headers,
        data=request.body,
    )
    status, _, body = EC2Response.dispatch(incoming)
    return _xml(status, body.decode() if isinstance(body, bytes) else body)
