"""Each role in examples/access/ grants exactly the rights that its job has in the table."""

import pytest

from cloud.aws.calls import call_for
from cloud.azure.rights import required_actions
from cloud.dialects import parse_disk, parse_vm
from cloud.model import placeholder_snapshot
from cloud.protocol import CloudChange, Verb
from runbooks.engine import rights
from runbooks.sandbox.azure import compute_path
from tests.roles import azure_actions, iam_statements, rules

WRITING_JOBS = [name for name in rights.JOBS if name != "read"]
AZURE_ONLY_VERBS = (Verb.REMOVE_FROM_VM_MODEL, Verb.CLEAR_FAILURE)
# With these, volmedic follows an operation to its end, and a dry run sees a deny assignment.
AZURE_ACTIONS_OF_ANY_WRITE = {
    "Microsoft.Authorization/denyAssignments/read",
    "Microsoft.Compute/locations/operations/read",
    "Microsoft.Compute/locations/diskOperations/read",
}
# These detach a disk from a VM that has no ETag. That is rare, so a dry run does not require them.
AZURE_ACTIONS_WITHOUT_AN_ETAG = {
    "Microsoft.Compute/virtualMachines/attachDetachDataDisks/action",
    "Microsoft.Compute/virtualMachineScaleSets/virtualMachines/attachDetachDataDisks/action",
}


def change_for(verb, disk_id, vm_id):
    disk = parse_disk(disk_id)
    encryption = {"diskEncryptionSetId": f"{compute_path()}/diskEncryptionSets/key"}
    settings = {"properties": {"encryption": encryption}}
    return CloudChange(
        verb, parse_vm(vm_id), (disk,), snapshot=placeholder_snapshot(disk), settings=settings
    )


@pytest.mark.parametrize("job", rights.JOBS)
def test_the_kubernetes_role(job):
    locks = rights.lock_rights_in("kube-system") if job in WRITING_JOBS else []
    needed = {
        (each.verb, f"{each.resource}/{each.subresource}".rstrip("/"))
        for each in (*rights.JOBS[job].cluster, *locks)
    }
    granted = {(v, r) for rule in rules(job) for v in rule["verbs"] for r in rule["resources"]}
    assert granted == needed


@pytest.mark.parametrize("job", WRITING_JOBS)
def test_the_iam_policy(job):
    verbs = (each for each in rights.JOBS[job].cloud if each not in AZURE_ONLY_VERBS)
    changes = (change_for(each, "vol-0123456789abcdef0", "i-0123456789abcdef0") for each in verbs)
    writes = [each for each in iam_statements(job) if each not in iam_statements("read")]
    granted = {action for each in writes for action in each["Action"]}
    assert {each for each in granted if not each.startswith("kms:")} == {
        f"ec2:{call_for(each)[0]}" for each in changes
    }
    assert ("kms:CreateGrant" in granted) == (Verb.RESTORE in rights.JOBS[job].cloud)
    assert all("Condition" in e or e["Resource"].endswith("/snap-00000000") for e in writes)


@pytest.mark.parametrize("job", WRITING_JOBS)
def test_the_azure_role(job):
    vms = ("virtualMachines/a", "virtualMachineScaleSets/pool/virtualMachines/1")
    changes = (
        change_for(verb, f"{compute_path()}/disks/data", f"{compute_path()}/{vm}")
        for verb in rights.JOBS[job].cloud
        for vm in vms
        if verb is not Verb.TERMINATE
    )
    needed = {a for each in changes for actions in required_actions(each).values() for a in actions}
    if Verb.DETACH in rights.JOBS[job].cloud:
        needed |= AZURE_ACTIONS_WITHOUT_AN_ETAG
    assert set(azure_actions(job)) == {*azure_actions("read"), *AZURE_ACTIONS_OF_ANY_WRITE, *needed}
