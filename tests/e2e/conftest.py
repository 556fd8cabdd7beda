import pytest

# `make test` runs these tests of the main jobs. Any other test that needs a control plane is slow.
_QUICK_TESTS = (
    "test_an_incident_is_diagnosed_and_repaired[aws-stuck_detaching]",
    "test_an_incident_is_diagnosed_and_repaired[azure-dead_node]",
    "test_with_either_twin_bound_only_the_other_goes[aws]",
    "test_a_pod_that_does_not_come_back_is_rolled_back",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in (each for each in items if "control_plane" in each.fixturenames):
        if item.name in _QUICK_TESTS:
            # One process runs them all, so `make test` starts only one control plane.
            item.add_marker(pytest.mark.xdist_group("control-plane"))
        else:
            item.add_marker(pytest.mark.slow)
