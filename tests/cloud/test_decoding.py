"""What the clouds' objects mean, in the shapes that real replies have."""

import copy

import msgspec
import pytest

from cloud import snapshot_tags
from cloud.azure import rights
from cloud.dialects import DIALECTS, parse_disk, parse_vm
from cloud.model import AttachState, PowerState
from cloud.protocol import CloudChange, Reading, Verb

VOLUME_ID, INSTANCE_ID = "vol-0000000a", "i-0000000a"
COMPUTE = "/subscriptions/s/resourceGroups/{}/providers/Microsoft.Compute"
GROUP = COMPUTE.format("MC_prod")
DISK_ID, VM_ID = f"{GROUP}/disks/data", f"{GROUP}/virtualMachines/node"
THEN = "2026-01-01T00:00:00Z"

VOLUME = {
    "VolumeId": VOLUME_ID,
    "State": "in-use",
    "AvailabilityZone": "eu-west-1a",
    "Size": 10,
    "CreateTime": THEN,
    "Attachments": [{"InstanceId": INSTANCE_ID, "State": "attached", "AttachTime": THEN}],
    "Tags": [{"Key": "team", "Value": "db"}],
}
INSTANCE = {
    "InstanceId": INSTANCE_ID,
    "State": {"Name": "running"},
    "Placement": {"AvailabilityZone": "eu-west-1a"},
    "BlockDeviceMappings": [{"DeviceName": "/dev/xvdf", "Ebs": {"VolumeId": VOLUME_ID}}],
    "Operator": {"Managed": False},
}
DISK = {
    "id": DISK_ID,
    "zones": ["1"],
    "sku": {"name": "Premium_LRS"},
    "managedBy": VM_ID,
    "properties": {"diskState": "Attached", "encryption": {"type": "Platform"}, "diskSizeGB": 10},
}
VM = {
    "id": VM_ID,
    "properties": {
        "storageProfile": {"dataDisks": [{"managedDisk": {"id": DISK_ID}, "toBeDetached": False}]},
        "instanceView": {"statuses": [{"code": "PowerState/running", "message": "up"}]},
    },
}
OBJECTS = {"aws": (VOLUME, INSTANCE), "azure": (DISK, VM)}


def view(cloud, disks=(), vms=(), **more):
    return DIALECTS[cloud].decode(Reading(cloud=cloud, disks=list(disks), vms=list(vms), **more))


def paths(value, above=()):
    inner = value.items() if isinstance(value, dict) else ()
    for key, each in enumerate(value) if isinstance(value, list) else inner:
        yield (*above, key)
        yield from paths(each, (*above, key))


def edited(objects, path, null):
    result = parent = copy.deepcopy(objects)
    for key in path[:-1]:
        parent = parent[key]
    if null:
        parent[path[-1]] = None
    else:
        del parent[path[-1]]
    return result


@pytest.mark.parametrize("cloud", OBJECTS)
def test_a_null_anywhere_reads_as_if_it_were_absent(cloud):
    objects = [[each] for each in OBJECTS[cloud]]
    for path in (path for path in paths(objects) if len(path) > 1):
        with_null, without = (edited(objects, path, null) for null in (True, False))
        assert view(cloud, *with_null) == view(cloud, *without), path


def test_a_dump_may_hold_nulls():
    document = {"Volumes": None, "Reservations": [None, {"Instances": [INSTANCE], "OwnerId": None}]}
    aws = DIALECTS["aws"]
    assert aws.decode(aws.from_dump(document)).power(parse_vm(INSTANCE_ID)) is PowerState.RUNNING


def test_a_tag_with_a_null_value_still_protects():
    disk = view("azure", [{**DISK, "tags": {"volmedic-protect": None}, "zones": None}])
    assert disk.disks[parse_disk(DISK_ID)].tags == {"volmedic-protect": ""}


@pytest.mark.parametrize(
    ("cloud", "odd", "its_id"),
    [
        ("aws", {"VolumeId": "vol-0000000b", "Size": "big", "Note": "secret"}, "vol-0000000b"),
        ("azure", {"id": f"{DISK_ID}2", "zones": 1, "note": "secret"}, f"{DISK_ID}2"),
    ],
)
def test_an_odd_object_is_unknown_and_affects_no_other_even_in_a_capture(cloud, odd, its_id):
    disk, vm = OBJECTS[cloud]
    reading = Reading(cloud=cloud, disks=[odd, disk], vms=[vm], absent=[its_id], snapshots=[7])
    saved = msgspec.json.encode(DIALECTS[cloud].without_unused_fields(reading))
    assert b"secret" not in saved
    for each in (reading, msgspec.json.decode(saved, type=Reading)):
        seen = DIALECTS[cloud].decode(each)
        (good,), (holder,) = seen.disks, seen.vms
        assert seen.attach_state(good, holder) is AttachState.ATTACHED
        assert seen.attach_state(parse_disk(its_id), holder) is AttachState.UNKNOWN
        assert its_id in seen.decode_errors[0] and len(seen.decode_errors) == 2
        assert not seen.has_all_snapshots


def instance(tags=None, **fields):
    listed = [{"Key": key, "Value": value} for key, value in (tags or {}).items()]
    (vm,) = view("aws", vms=[{**INSTANCE, "Tags": listed, **fields}]).vms.values()
    return vm


def test_an_instances_description_says_whether_it_can_stop():
    group = {"aws:autoscaling:groupName": "workers"}
    assert instance(group).stoppable is True
    assert instance(InstanceLifecycle="spot").stoppable is None
    assert instance(group, InstanceLifecycle="spot").stoppable is False
    assert instance({"aws:ec2:fleet-id": "fleet-1"}, InstanceLifecycle="spot").stoppable is False
    assert instance(RootDeviceType="instance-store").stoppable is False


def test_a_managed_instance_names_its_operator():
    managed = instance(Operator={"Managed": True, "Principal": "eks.amazonaws.com"})
    assert (managed.managing_service, instance().managing_service) == ("eks.amazonaws.com", "")


def test_a_shared_instance_names_its_cluster_only_where_nothing_else_could():
    ours, theirs = "kubernetes.io/cluster/ours", "kubernetes.io/cluster/theirs"
    assert instance({ours: "shared"}).cluster_names == {"ours"}
    assert instance({ours: "owned", theirs: "shared"}).cluster_names == {"ours"}
    assert instance({ours: "shared", theirs: "shared"}).cluster_names == set()


def test_only_a_group_of_akss_own_names_a_cluster():
    long = "MC_" + "Platform" * 9
    vms = [{"id": f"{COMPUTE.format(group)}/virtualMachines/a"} for group in (long, "shared-vms")]
    assert [vm.cluster_names for vm in view("azure", vms=vms).vms.values()] == [
        {long.lower()},
        set(),
    ]


def test_a_disk_that_is_being_made_says_updating():
    properties = {"diskState": "Unattached", "provisioningState": "Updating"}
    (disk,) = view("azure", [{"id": DISK_ID, "properties": properties}]).disks.values()
    assert (disk.state, disk.is_unattached) == ("creating", False)


@pytest.mark.parametrize(
    ("kind", "kept"),
    [
        ("gp2", set()),
        ("st1", set()),
        ("io2", {"Iops"}),
        ("io2a", {"Iops"}),
        ("gp3", {"Iops", "Throughput"}),
        ("gp9", {"Iops", "Throughput"}),
    ],
)
def test_a_volume_keeps_what_its_type_does_not_refuse(kind, kept):
    volume = {**VOLUME, "VolumeType": kind, "Iops": 3000, "Throughput": 125}
    (disk,) = view("aws", [volume]).disks.values()
    assert disk.settings.keys() & {"Iops", "Throughput"} == kept


def test_a_snapshot_of_the_first_release_still_matches_its_volume():
    settings = '{"AvailabilityZone":"eu-west-1a","Iops":3000,"Size":10,"VolumeType":"io2"}'
    tags = {"volmedic-format": "1", "volmedic-settings-0": settings}
    snapshot = {"SnapshotId": "snap-1", "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}
    volume = {**VOLUME, "VolumeType": "io2", "Iops": 3000, "Throughput": 500}
    seen = view("aws", [volume], snapshots=[snapshot])
    (disk,) = seen.disks.values()
    assert snapshot_tags.disk_settings(seen.snapshots[0]) == disk.settings


def test_a_printed_command_names_the_changes_own_region():
    change = CloudChange(Verb.TERMINATE, parse_vm(INSTANCE_ID), region="us-east-2")
    assert " ".join(DIALECTS["aws"].command(change, "eu-west-1")) == (
        f"aws ec2 terminate-instances --region us-east-2 --instance-ids {INSTANCE_ID} --force"
    )


@pytest.mark.parametrize(
    ("differences", "forbidden"),
    [
        ({}, True),
        ({"excludePrincipals": [{"id": "me"}]}, False),
        ({"excludePrincipals": [{"id": "admins", "type": "Group"}]}, None),
        ({"principals": [{"id": "someone else"}]}, False),
        ({"permissions": [{"actions": ["*/delete"]}]}, False),
        ({"doNotApplyToChildScopes": True}, False),
        ({"condition": "@Resource[name] StringEquals 'x'"}, None),
    ],
)
def test_whom_a_deny_assignment_binds(differences, forbidden):
    denial = {
        "scope": "/subscriptions/s",
        "permissions": [{"actions": ["*"], "notActions": ["*/read"]}],
        "principals": [{"id": "00000000-0000-0000-0000-000000000000"}],
    }
    action = "Microsoft.Compute/virtualMachines/write"
    assert (
        rights.deny_assignment_forbids(denial | differences, action, VM_ID, {"oid": "me"})
        is forbidden
    )
