import contextlib
import random

import pytest
from hypothesis import HealthCheck, settings

from runbooks.sandbox.session import CLOUDS, Sandbox
from tests.harness import Cli, bare_environment

collect_ignore = ["nodes"]  # These need root, and only `make test-nodes` runs them.
_SWEEP_SAMPLE_SIZE = 12

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--sweep", action="store_true", help="the whole sweep, not a sample")


def pytest_collection_modifyitems(config, items):
    """Without --sweep, only a seeded sample of the sweep runs."""
    cases = [item for item in items if item.get_closest_marker("sweep")]
    if not config.getoption("--sweep"):
        kept = random.Random(7).sample(cases, min(_SWEEP_SAMPLE_SIZE, len(cases)))
        items[:] = [item for item in items if item in kept or item not in cases]


class OneControlPlane:
    """Shared by all tests, and stopped for those that start their own."""

    def __init__(self):
        self._stack = contextlib.ExitStack()
        self._sandbox = None

    def get(self):
        self._sandbox = self._sandbox or self._stack.enter_context(Sandbox())
        return self._sandbox

    def stop(self):
        self._stack.close()
        self._sandbox = None


@pytest.fixture(scope="session")
def control_plane():
    shared = OneControlPlane()
    yield shared
    shared.stop()


@pytest.fixture
def sandbox(control_plane):
    return control_plane.get()


def _world(sandbox, cloud):
    sandbox.crashes.clear()
    world = sandbox.new_world(cloud)
    yield world
    assert sandbox.crashes == []
    assert world.harm() == []


@pytest.fixture
def aws(sandbox):
    yield from _world(sandbox, "aws")


@pytest.fixture
def azure(sandbox):
    yield from _world(sandbox, "azure")


@pytest.fixture(params=CLOUDS)
def world(request, sandbox):
    yield from _world(sandbox, request.param)


@pytest.fixture
def cli(sandbox, tmp_path):
    command = Cli(sandbox.environment(), tmp_path, sandbox)
    yield command
    command.stop_all()


@pytest.fixture
def offline(tmp_path):
    return Cli(bare_environment(tmp_path), tmp_path)


@pytest.fixture
def no_changes(sandbox):
    """Shows, from the servers' own records, that a block changed nothing."""

    @contextlib.contextmanager
    def watch(but=()):
        in_cluster, on_wire = len(sandbox.plane.writes()), len(sandbox.wire.calls)
        yield
        written = sandbox.plane.writes()[in_cluster:]
        assert [each for each in written if each["resource"] not in but] == []
        calls = sandbox.wire.calls[on_wire:]
        assert [call for call in calls if call.write and call.service != "kubernetes"] == []

    return watch


@pytest.fixture
def cloud_writes(sandbox):
    return lambda: [c for c in sandbox.wire.calls if c.write and c.service != "kubernetes"]
