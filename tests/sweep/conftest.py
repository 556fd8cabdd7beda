import random

import pytest

_SAMPLE = 12


def pytest_collection_modifyitems(config, items):
    """Without --sweep, a seeded sample of it."""
    cases = [item for item in items if item.get_closest_marker("sweep")]
    if not config.getoption("--sweep"):
        kept = random.Random(7).sample(cases, min(_SAMPLE, len(cases)))
        items[:] = [item for item in items if item in kept or item not in cases]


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
