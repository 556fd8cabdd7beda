"""What a run asks of a cluster that is already hurting."""

from runbooks.sandbox.fleet import add_nodes
from runbooks.sandbox.incidents import disks, volumes
from runbooks.sandbox.incidents.disks import NEW_NODE, POD
from runbooks.sandbox.wire import Fault


def names(sandbox):
    return [call.name for call in sandbox.wire.calls]


def test_a_wait_reads_narrowly_and_each_write_rests_on_a_whole_look(aws, cli, sandbox):
    staged = disks.stuck_detaching(aws)
    cli.fix(*staged.target, "--allow", "force-detach", "--grace", "8s", expect=0)
    aws.await_running(POD, NEW_NODE)
    calls = names(sandbox)
    gentle, force = (at for at, name in enumerate(calls) if name == "DetachVolume")
    waiting = calls[gentle:force]
    assert waiting.count("list persistentvolumes") == 1 < waiting.count("get pods")
    assert "get pods" not in waiting[waiting.index("list persistentvolumes") :]


def test_long_lists_come_compressed(aws, cli, sandbox):
    disks.add_two_nodes(aws)
    for number in range(4):
        aws.add_claim(f"wordy-{number}", metadata={"annotations": {"note": "x" * 200_000}})
    sandbox.cluster_bytes.clear()
    cli.diagnose("pvc", *(f"wordy-{number}" for number in range(4)), expect=3)
    assert sum(sandbox.cluster_bytes) < 200_000


def test_on_azure_one_claims_twins_are_found_without_a_list(azure, cli, sandbox):
    staged = volumes.twins(azure)
    healthy = azure.add_volume("alone")
    add_nodes(azure, 5)
    azure.await_bound()
    sandbox.wire.reset()
    cli.diagnose("pvc", healthy.claim, expect=0)
    assert [name for name in names(sandbox) if name.endswith("/list")] == ["resources/list"]
    for _ in ("by its tag", "under a role that may not search"):
        assert [e["volume"] for e in cli.diagnose(*staged.target, expect=3).findings] == [
            staged.unused_disk
        ]
        sandbox.wire.inject("resources/list", Fault.DENY)
