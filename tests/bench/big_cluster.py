"""A healthy cluster of any size with one stuck claim, and an EC2 that answers from memory."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

from runbooks.sandbox.api import stamp
from runbooks.sandbox.kubelet import pod_status
from runbooks.sandbox.wire import Reply
from runbooks.sandbox.world import pod_spec

PER_NODE = 20
DRIVER = "ebs.csi.aws.com"
MADE = "2026-01-01T00:00:00.000Z"


def disk(index):
    return f"vol-{index:017x}"


def vm(index):
    return f"i-{index // PER_NODE:017x}"


def node(index):
    return f"node-{index // PER_NODE}"


def xml(**fields):
    return "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())


def tag_set(tags):
    return "".join(xml(item=xml(key=key, value=value)) for key, value in tags.items())


class BigCluster:
    """Volume 0 is held by its old node, while its pod waits on the next."""

    def __init__(self, sandbox):
        self.api, self.size = sandbox.api, 0
        self.calls = 0
        self._volumes, self._instances = {}, {}

    def grow_to(self, size):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._add_node, range(self.size, size, PER_NODE)))
            list(pool.map(self._add_volume, range(self.size, size)))
        self.size = size

    def _add_node(self, first):
        held = range(first, first + PER_NODE)
        names = [f"kubernetes.io/csi/{DRIVER}^{disk(index)}" for index in held if index]
        status = {
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": stamp()}],
            "volumesInUse": names,
            "volumesAttached": [{"name": name, "devicePath": ""} for name in names],
        }
        self.api.create(
            "nodes",
            node(first),
            spec={"providerID": f"aws:///eu-west-1a/{vm(first)}"},
            status=status,
        )
        self.api.create(
            "csinodes", node(first), spec={"drivers": [{"name": DRIVER, "nodeID": vm(first)}]}
        )
        lease = {"renewTime": stamp(True), "leaseDurationSeconds": 86400}  # No kubelet renews it.
        self.api.create("leases", f"kube-node-lease/{node(first)}", spec=lease)
        mappings = "".join(
            xml(
                item=xml(
                    deviceName=f"/dev/xvd{index}",
                    ebs=xml(
                        volumeId=disk(index),
                        status="attached",
                        attachTime=MADE,
                        deleteOnTermination="false",
                    ),
                )
            )
            for index in held
        )
        instance = xml(
            instanceId=vm(first),
            instanceState=xml(code=16, name="running"),
            placement=xml(availabilityZone="eu-west-1a"),
            rootDeviceName="/dev/xvda",
            blockDeviceMapping=mappings,
            tagSet=tag_set({"kubernetes.io/cluster/bench": "owned"}),
        )
        self._instances[vm(first)] = (
            {vm(first)},
            xml(item=xml(ownerId=111122223333, instancesSet=xml(item=instance))),
        )

    def _add_volume(self, index):
        api, claim, pv = self.api, f"data-{index}", f"pv-{index}"
        home = node(index or PER_NODE)
        base = {"accessModes": ["ReadWriteOnce"], "storageClassName": "gp3"}
        size = {"storage": "100Gi"}
        api.create(
            "persistentvolumeclaims",
            f"db/{claim}",
            spec=base | {"volumeName": pv, "resources": {"requests": size}},
        )
        source = {"csi": {"driver": DRIVER, "volumeHandle": disk(index)}, "capacity": size}
        api.create(
            "persistentvolumes",
            pv,
            spec=base | source | {"claimRef": {"namespace": "db", "name": claim}},
        )
        spec = pod_spec({"persistentVolumeClaim": {"claimName": claim}}) | {"nodeName": home}
        pod = api.create("pods", f"db/pod-{index}", spec=spec)
        api.set_status("pods", f"db/pod-{index}", **pod_status(pod, ready=index > 0))
        name = "csi-" + hashlib.sha256(f"{disk(index)}{DRIVER}{home}".encode()).hexdigest()
        spec = {"attacher": DRIVER, "nodeName": home, "source": {"persistentVolumeName": pv}}
        api.create(
            "volumeattachments",
            name,
            {"finalizers": ["external-attacher/ebs-csi-aws-com"]},
            spec=spec,
        )
        api.set_status("volumeattachments", name, attached=index > 0)
        tags = {
            "kubernetes.io/cluster/bench": "owned",
            "kubernetes.io/created-for/pv/name": pv,
            "kubernetes.io/created-for/pvc/name": claim,
            "kubernetes.io/created-for/pvc/namespace": "db",
            "CSIVolumeName": pv,
        }
        attachment = xml(
            volumeId=disk(index),
            instanceId=vm(index),
            device=f"/dev/xvd{index}",
            status="attached",
            attachTime=MADE,
        )
        volume = xml(
            volumeId=disk(index),
            size=100,
            availabilityZone="eu-west-1a",
            status="in-use",
            createTime=MADE,
            volumeType="gp3",
            iops=3000,
            encrypted="true",
        )
        self._volumes[disk(index)] = (
            {disk(index), pv},
            xml(item=volume + xml(attachmentSet=xml(item=attachment), tagSet=tag_set(tags))),
        )

    def answer(self, request):
        """moto is slower than its clients at this size, which would hide their own time."""
        self.calls += 1
        params = dict(parse_qsl(request.body.decode()))
        action = params["Action"]
        store, collection = (
            (self._volumes, "volumeSet")
            if action == "DescribeVolumes"
            else (self._instances, "reservationSet")
        )
        wanted = {v for name, v in params.items() if ".Value." in name or "Id." in name}
        items = [item for keys, item in store.values() if not wanted or keys & wanted]
        start = int(params.get("NextToken", 0))
        end = start + int(params.get("MaxResults", len(items)))
        more = xml(nextToken=end) if end < len(items) else ""
        body = xml(**{f"{action}Response": xml(**{collection: "".join(items[start:end])}) + more})
        return Reply(200, body.encode(), {"Content-Type": "text/xml"})
