"""Dumps and captures with nulls, odd objects, missing kinds, odd text and great size."""

import copy
import gzip
import json
import os
import subprocess
import sys

import pytest
import yaml

from runbooks.dumps.objects import Dumps, normalise
from tests.harness import SAMPLES, VOLMEDIC
from tests.runbooks.dumps.test_saved_files import CLUSTER, EC2

CAPTURE = json.loads((SAMPLES / "v1" / "capture-aws.json").read_text())
LONG_AGO = "2026-01-01T00:00:00Z"


def of_kind(*kinds):
    return [copy.deepcopy(item) for item in CLUSTER["items"] if item["kind"] in kinds]


def as_list(items):
    return {"apiVersion": "v1", "items": items, "kind": "List"}


def diagnose(offline, content, *more, expect=3):
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    (offline.home / "dump").write_bytes(data)
    return offline.diagnose("--from", "dump", *more, expect=expect)


def odd_pod():
    spec = {
        "nodeName": "node-z",
        "containers": [{"env": [{"name": "PASSWORD", "value": "hunter2"}]}],
        "securityContext": {"fsGroup": "hunter2"},
        "volumes": [
            {"persistentVolumeClaim": {"claimName": "data"}},
            {"name": "scratch", "ephemeral": {}},
            {"awsElasticBlockStore": {"volumeID": "vol-0123456789abcdef0"}},
            {"csi": {"volumeAttributes": {"volumeName": "hunter2"}}},
        ],
    }
    return {"kind": "Pod", "metadata": {"name": "odd", "namespace": "web"}, "spec": spec}


def test_an_odd_object_in_a_dump_affects_only_itself(offline):
    result = diagnose(offline, as_list([*CLUSTER["items"], None, odd_pod()]), *EC2)
    assert result.codes == ["stuck-attachment"] and "hunter2" not in result.out


def test_an_odd_object_keeps_the_names_that_it_holds_and_nothing_else():
    dumps = Dumps()
    dumps.add("dump", [odd_pod()])
    (odd,) = dumps.cluster().unreadable
    assert (odd.resource, odd.key) == ("pods", "web/odd")
    assert odd.mentions == ("node-z", "web/data", "web/odd-scratch", "vol-0123456789abcdef0")
    assert "fsGroup" in odd.reason and "hunter2" not in repr(odd)


def test_nulls_and_an_odd_object_in_a_capture(offline):
    capture = copy.deepcopy(CAPTURE) | {"notes": None}
    for node in capture["cluster"]["nodes"]:
        node["spec"]["taints"] = node["metadata"]["finalizers"] = None
    capture["cluster"]["pods"] += [None, odd_pod()]
    capture["cluster"]["endpoints"] = None
    assert diagnose(offline, capture).codes == ["stuck-attachment"]


@pytest.mark.parametrize("count", ["25", 25.0])
def test_a_count_that_an_editor_rewrote(offline, count):
    capture = copy.deepcopy(CAPTURE)
    for node in capture["cluster"]["csinodes"]:
        node["spec"]["drivers"][0]["allocatable"] = {"count": count}
    result = diagnose(offline, capture)
    assert (result.codes, result.json["unchecked"]) == (["stuck-attachment"], [])


def before_any_volume():
    (claim,) = of_kind("PersistentVolumeClaim")
    claim["metadata"]["creationTimestamp"] = LONG_AGO
    claim["spec"] = {"storageClassName": "gp3"}
    claim["status"] = {"phase": "Pending"}
    nodes, (pod,) = of_kind("Node"), of_kind("Pod")
    for node in nodes:
        node["status"] |= {"volumesAttached": None, "volumesInUse": None}
    del pod["spec"]["nodeName"]
    gp3 = {"kind": "StorageClass", "metadata": {"name": "gp3"}, "provisioner": "ebs.csi.aws.com"}
    return [claim, gp3, *nodes, pod]


def test_a_pending_claim_is_reported_where_no_pv_exists_yet(offline):
    result = diagnose(offline, as_list(before_any_volume()), *EC2)
    assert [each["pvc"] for each in result.findings] == ["db/data-postgres-0"]
    assert result.json["unchecked"] == []


def test_a_pending_claim_is_reported_with_no_pods_either(offline):
    result = diagnose(offline, as_list(before_any_volume()[:-1]), *EC2)
    assert [each["pvc"] for each in result.findings] == ["db/data-postgres-0"]
    assert "no pods" in result.json["unchecked"][0]["reason"]


@pytest.mark.parametrize("kind", ["PersistentVolume", "PersistentVolumeClaim", "VolumeAttachment"])
def test_a_kind_that_the_rest_needs_is_not_taken_for_empty(offline, kind):
    items = [item for item in CLUSTER["items"] if item["kind"] != kind]
    result = diagnose(offline, as_list(items), *EC2, expect=None)
    assert result.code != 0 and f"no {kind.lower()}s" in result.json["unchecked"][0]["reason"]


@pytest.mark.parametrize("value", ["=", "<<", "2026-02-30", "0x_", "!!binary aGk="])
def test_yaml_that_kubectl_leaves_unquoted(offline, value):
    text = yaml.safe_dump(CLUSTER)
    assert "value: sandbox-password" in text
    text = text.replace("value: sandbox-password", f"value: {value}")
    assert diagnose(offline, text.encode(), *EC2).codes == ["stuck-attachment"]


def test_yaml_anchors_and_merge_keys(offline):
    text = yaml.safe_dump(CLUSTER).replace("attacher: ebs.csi.aws.com", "<<: *driver")
    text = "driver: &driver {attacher: ebs.csi.aws.com, nodeName: overridden}\n" + text
    (finding,) = diagnose(offline, text.encode(), *EC2).findings
    assert (finding["code"], finding["node"]) == ("stuck-attachment", "node-a")


@pytest.mark.parametrize("encoding", ["utf-32", "utf-32-be", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
def test_encodings(offline, encoding, write):
    text = write(CLUSTER).replace("sandbox-password", "café")
    assert diagnose(offline, text.encode(encoding), *EC2).codes == ["stuck-attachment"]


def test_utf_16_that_is_cut_says_so(offline):
    result = diagnose(offline, json.dumps(CLUSTER).encode("utf-16")[:5001], expect=1)
    assert "UTF-16-LE" in result.json["error"]["message"]


def peak_memory(offline, name):
    """In bytes, with the report. A fresh parent, since a child starts with its parent's peak."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=sys.stderr)"
    )
    words = [VOLMEDIC, "diagnose", "--stuck-after", "0s", "-o", "json", "--from", name]
    done = subprocess.run(
        [sys.executable, "-c", script, *words],
        env=offline.env,
        cwd=offline.home,
        capture_output=True,
    )
    return int(done.stderr.split()[-1]), json.loads(done.stdout)


def test_yaml_takes_less_than_ten_times_its_size(offline):
    (pod,) = of_kind("Pod")
    pod["metadata"]["name"] = "web-NUMBER"
    del pod["spec"]["volumes"]
    one = yaml.safe_dump([pod])
    pods = "".join(one.replace("NUMBER", str(n)) for n in range(4000))
    small = yaml.safe_dump(CLUSTER)
    (offline.home / "small").write_text(small)
    (offline.home / "big").write_text(small.replace("items:\n", f"items:\n{pods}", 1))
    (base, _), (peak, report) = peak_memory(offline, "small"), peak_memory(offline, "big")
    assert [each["code"] for each in report["findings"]] == ["stuck-attachment"]
    assert peak - base < 10 * len(pods)


@pytest.mark.parametrize("packed", [False, True])
def test_a_file_over_the_limit_is_refused_without_being_held(offline, packed):
    path = offline.home / "huge"
    path.write_bytes(gzip.compress(b" " * 2**24) * 33 if packed else b"")
    if not packed:
        os.truncate(path, 2**30)
    peak, report = peak_memory(offline, "huge")
    assert "512 MiB" in report["error"]["message"] and peak < 200 * 2**20


def test_a_small_file_of_very_many_values_is_refused(offline):
    dense = gzip.compress(b"[" + b"{}," * 17_000_000, 1)
    assert "32,000,000 values" in diagnose(offline, dense, expect=1).json["error"]["message"]


@pytest.mark.parametrize("key", ["labels", "annotations", "matchLabels", "nodeSelector"])
def test_an_unquoted_boolean_in_a_label_keeps_its_lower_case(key):
    unquoted = yaml.safe_load(f"{key}: {{a: true, b: false, c: 1, d: null, e: 'True'}}")
    assert normalise(unquoted) == {key: {"a": "true", "b": "false", "c": "1", "d": "", "e": "True"}}


def test_an_unquoted_boolean_is_lower_case_in_a_selector_and_capitalised_in_a_condition():
    unquoted = yaml.safe_load("{values: [true, false], conditions: [{status: True}]}")
    assert normalise(unquoted) == {"values": ["true", "false"], "conditions": [{"status": "True"}]}
