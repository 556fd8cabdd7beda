import pytest


@pytest.fixture
def watched(sandbox, cli):
    """A fresh world whose invariants the sandbox watches."""
    worlds = []

    def make(cloud):
        sandbox.crashes.clear()
        worlds.append(sandbox.new_world(cloud))
        sandbox.watch_audit(cli.audit_log)
        return worlds[-1]

    yield make
    assert sandbox.crashes == []
    assert [harm for world in worlds for harm in world.harm()] == []
