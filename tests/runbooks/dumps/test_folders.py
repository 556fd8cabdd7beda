"""Support bundles, must-gathers, cluster-info dumps and plain folders."""

import gzip
import json
import os
import shutil

import pytest
import yaml

from tests.runbooks.dumps.test_odd_dumps import LONG_AGO, as_list, of_kind
from tests.runbooks.dumps.test_saved_files import CLUSTER, DUMPS, EC2

STUCK = ["stuck-attachment"]
EVENT = {
    "kind": "Event",
    "metadata": {"name": "postgres-0.1", "namespace": "db"},
    "involvedObject": {"kind": "Pod", "namespace": "db", "name": "postgres-0"},
    "reason": "FailedAttachVolume",
    "message": "Multi-Attach error",
    "lastTimestamp": LONG_AGO,
}


def write(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content) if name.endswith(".yaml") else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def bare(items):
    return [{k: v for k, v in item.items() if k not in ("kind", "apiVersion")} for item in items]


def typed(kind, items=None):
    items = of_kind(kind) if items is None else items
    return {"kind": f"{kind}List", "metadata": {"resourceVersion": "9"}, "items": bare(items)}


def kindless(kind, items=None):
    return {key: value for key, value in typed(kind, items).items() if key != "kind"}


def array(kind, items=None):
    return typed(kind, items)["items"]


def support_bundle(form=typed):
    namespaces = [{"metadata": {"name": name}} for name in ("db", "kube-system")]
    files = {
        "namespaces.json": form("Namespace", namespaces),
        "nodes.json": form("Node"),
        "pvs.json": form("PersistentVolume"),
        "volumeattachments.json": form("VolumeAttachment"),
        "pvcs/db.json": form("PersistentVolumeClaim"),
        "pvcs/kube-system.json": form("PersistentVolumeClaim", []),
        "pods/db.json": form("Pod"),
        "pods/kube-system.json": form("Pod", []),
        "pods-errors.json": "null",
        "pods/logs/db/postgres-0/postgres.log": '{"kind": "Pod", "uid": "1"',
        "services/db.json": "{ damaged, and not ours",
    }
    return {f"cluster-resources/{name}": content for name, content in files.items()}


def must_gather():
    foreign = {"apiVersion": "config.openshift.io/v1", "kind": "Node", "metadata": {"name": "x"}}
    files = {
        "cluster-scoped-resources/config.openshift.io/nodes/cluster.yaml": foreign,
        "namespaces/db/core/pods.yaml": typed("Pod"),
        "namespaces/db/core/persistentvolumeclaims.yaml": typed("PersistentVolumeClaim"),
        "namespaces/db/pods/postgres-0/postgres-0.yaml": of_kind("Pod")[0],
    }
    for item in of_kind("Node", "PersistentVolume", "VolumeAttachment"):
        group = "storage.k8s.io" if item["kind"] == "VolumeAttachment" else "core"
        plural, name = f"{item['kind'].lower()}s", item["metadata"]["name"]
        files[f"cluster-scoped-resources/{group}/{plural}/{name}.yaml"] = item
    return files


def diagnose(offline, files, *target, expect):
    write(offline.home / "bundle" / "inner", files)
    return offline.diagnose(*target, "--from", "bundle", *EC2, expect=expect)


def unchecked(result):
    return "\n".join(gap["reason"] for gap in result.json["unchecked"])


@pytest.mark.parametrize("form", [typed, kindless, array])
def test_a_support_bundle_of_any_age(offline, form):
    result = diagnose(offline, support_bundle(form), expect=3)
    assert (result.codes, unchecked(result)) == (STUCK, "")


def test_a_must_gather_speaks_only_for_its_namespaces(offline):
    result = diagnose(offline, must_gather(), "pvc", "data-postgres-0", expect=3)
    assert (result.codes, unchecked(result)) == (STUCK, "")
    assert "collected namespaces" in unchecked(diagnose(offline, {}, expect=3))
    error = diagnose(offline, {}, "pvc", "data", "-n", "web", expect=1).json["error"]
    assert "no persistentvolumeclaims" in error["message"] and "namespace web" in error["message"]


@pytest.mark.parametrize("content", [None, "", '{"items": [', "Error from server"])
@pytest.mark.parametrize("name", ["pvcs/db.json", "pods/db.json", "pvs.json"])
def test_what_a_bundle_lacks_is_not_taken_to_be_gone(offline, name, content):
    files = support_bundle() | {f"cluster-resources/{name}": content}
    result = diagnose(offline, {k: v for k, v in files.items() if v is not None}, expect=None)
    assert result.code != 0 and unchecked(result)
    assert all("not be read" in each["summary"] for each in result.findings)
    assert content is None or name in unchecked(result)


def test_a_claim_that_its_namespaces_list_lacks_does_not_exist(offline):
    files = support_bundle() | {"cluster-resources/pvcs/db.json": []}
    assert "claim-missing" in diagnose(offline, files, expect=3).out


@pytest.mark.parametrize("plural", ["persistentvolumes", "nodes"])
def test_an_object_whose_own_file_is_damaged_is_not_gone(offline, plural):
    files = must_gather()
    name = next(name for name in files if f"core/{plural}/" in name)
    result = diagnose(offline, files | {name: "metadata: {"}, expect=None)
    assert name in unchecked(result)
    assert "gone" not in json.dumps(result.findings)


def test_a_claim_that_cannot_be_decoded_is_not_said_not_to_exist(offline):
    (claim,) = of_kind("PersistentVolumeClaim")
    files = support_bundle() | {"cluster-resources/pvcs/db.json": [claim | {"spec": "odd"}]}
    assert diagnose(offline, files, expect=1).findings == []


def test_a_damaged_file_does_not_affect_the_rest(offline):
    more = {"events/db.json": '{"items": [', "pods-errors.json": {"web": "pods is forbidden"}}
    files = support_bundle() | {f"cluster-resources/{name}": more[name] for name in more}
    result = diagnose(offline, files, expect=3)
    assert result.codes == STUCK
    assert "events/db.json" in unchecked(result) and "pods is forbidden" in unchecked(result)


def test_a_cluster_info_dump_is_never_all_clear(offline):
    files = {
        "nodes.json": typed("Node"),
        "db/pods.json": typed("Pod"),
        "db/events.json": typed("Event", [EVENT]),
        "db/replication-controllers.json": typed("ReplicationController"),
        "db/postgres-0/logs.txt": "==== START logs",
    }
    result = diagnose(offline, files, expect=3)
    assert result.codes == ["attach-failed"]
    assert "no persistentvolumeclaims" in unchecked(result)
    assert "Multi-Attach error" in unchecked(result)

    without_events = diagnose(offline, files | {"db/events.json": typed("Event", [])}, expect=1)
    assert [each["severity"] for each in without_events.findings] == ["info"]


@pytest.mark.parametrize("dump", [json.dumps, lambda each: "---\n" + yaml.safe_dump(each)])
def test_the_stream_of_a_cluster_info_dump(offline, dump):
    mark = "==== {} logs for container postgres of pod db/postgres-0 ====\n"
    log = mark.format("START") + '{"kind": "Pod"\nno end of line' + mark.format("END")
    stream = f"{dump(typed('Node'))}\n{log}{log}{dump(typed('Pod'))}\n{log}"
    rest = as_list(of_kind("PersistentVolume", "PersistentVolumeClaim", "VolumeAttachment"))
    write(offline.home, {"stream": stream, "rest": rest})
    assert offline.diagnose("--from", "stream", "--from", "rest", *EC2, expect=3).codes == STUCK


def test_what_is_not_ours_is_passed_over(offline):
    root = offline.home / "bundle"
    shutil.copytree(DUMPS, root)
    manifest = {"kind": "PersistentVolumeClaim", "metadata": {"name": "new", "namespace": "db"}}
    longhorn = {"apiVersion": "longhorn.io/v1beta2", "kind": "Node"}
    longhorn["metadata"] = {"name": "node-a", "resourceVersion": "999999"}
    junk = {"pvc.yaml": manifest, "longhorn.json": longhorn, "a.png": b"\x89PNG", "big.json": "[1,"}
    write(root, junk | {"old.tar.gz": gzip.compress(b"x"), "._pods.json": b"\0\5"})
    os.truncate(root / "big.json", 2**31)
    os.mkfifo(root / "pods.json")
    (root / "loop").symlink_to(root)
    result = offline.diagnose("--from", "bundle", expect=3)
    alone = offline.diagnose("--from", DUMPS, expect=3)
    assert (result.findings, unchecked(result)) == (alone.findings, "")
    (root / "nodes.json").symlink_to("nodes.json")
    assert "nodes.json" in unchecked(offline.diagnose("--from", "bundle", expect=3))


def test_the_later_copy_of_an_object_counts(offline):
    (stale,) = of_kind("PersistentVolumeClaim")
    stale["metadata"]["resourceVersion"], stale["spec"] = "1", {}
    assert diagnose(offline, {"a.json": CLUSTER, "z.json": stale}, expect=3).codes == STUCK


def test_a_folder_with_nothing_of_ours(offline):
    result = diagnose(offline, {"package.json": {"name": "x"}, "list.json": []}, expect=1)
    message = result.json["error"]["message"]
    assert message.startswith("bundle ") and "no data" in message and ":" not in message


def test_an_archive_is_to_be_unpacked(offline):
    archive = shutil.make_archive(str(offline.home / "bundle"), "gztar", DUMPS)
    assert (
        "Unpack the archive" in offline.diagnose("--from", archive, expect=1).json["error"]["hint"]
    )


def test_the_size_limit_holds_for_the_sum_before_anything_is_parsed(offline):
    write(offline.home, {"broken": "{", "bundle/pods.json": ""})
    for name in ("broken", "bundle/pods.json"):
        os.truncate(offline.home / name, 300 * 2**20)
    error = offline.diagnose("--from", "broken", "--from", "bundle", expect=1).json["error"]
    assert "files together" in error["message"] and "512 MiB" in error["message"]
