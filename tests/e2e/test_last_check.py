"""Azure's provider reads a VM before it updates it. No update may follow an interrupt or a lost
lock that comes during that read.
"""

import signal

from runbooks.sandbox.api import key_of
from runbooks.sandbox.incidents import disks
from runbooks.sandbox.wire import DelayedReply
from tests.e2e.test_runner import our_leases
from tests.harness import EVERYTHING

READ_OF_A_VM = "virtualmachinescalesets/virtualmachines/read"


def start_two_detaches(world, cli, sandbox, meanwhile):
    """`meanwhile` runs once both detaches are recorded, while their VMs' replies are on the way."""
    disks.add_two_nodes(world)
    for node in (disks.OLD_NODE, disks.NEW_NODE):
        world.cloud.attach_directly(world.add_volume(f"left-on-{node}").disk, world.vm(node))
    world.await_bound()
    reads = []

    def hold_back(call):
        if call.name == READ_OF_A_VM and cli.audit_log.read_text().count('"step-started"') == 2:
            reads.append(call)
            return DelayedReply(1, meanwhile) if len(reads) == 2 else DelayedReply(2)
        return None

    cli.audit_log.parent.mkdir(parents=True)
    cli.audit_log.touch()
    sandbox.wire.hooks.append(hold_back)
    return cli.start_fix(*EVERYTHING)


def test_no_write_starts_after_an_interrupt(azure, cli, sandbox, cloud_writes):
    def interrupt():
        # The run takes long enough to release its locks for both replies to arrive.
        sandbox.wire.latency["kubernetes"] = 1.2
        cli.started[0].send_signal(signal.SIGINT)

    result = cli.finish(start_two_detaches(azure, cli, sandbox, interrupt), 130)

    assert cloud_writes() == []
    assert result.reasons.count("before the request was sent") == 2
    assert "take effect" not in result.text


def test_no_write_starts_after_the_lock_is_lost(azure, cli, sandbox, cloud_writes):
    def take_over():
        for lease in our_leases(azure):
            azure.api.patch("leases", key_of(lease), spec={"holderIdentity": "a colleague"})

    result = cli.finish(start_two_detaches(azure, cli, sandbox, take_over), 4)

    assert cloud_writes() == [] and "lost its lock to a colleague" in result.reasons
