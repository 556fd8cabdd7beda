"""Chosen faults that would take minutes of real time."""

import itertools
import json
import os
from datetime import timedelta

import pytest

from tests.simulation import incidents
from tests.simulation.connections import NetworkFaults
from tests.simulation.simulation import PERMISSIONS, Simulation

pytestmark = pytest.mark.parametrize("cloud", ["aws", "azure"])


def always_slow(call):
    """Each such call takes longer than the ten seconds for which facts are fresh."""
    return NetworkFaults(slow_rate=1, slow_calls=(call,), slow_seconds=(11, 12))


def fix(simulation, faults, **flags):
    flags = {"yes": True, "allow": PERMISSIONS, "timeout": timedelta(minutes=15)} | flags
    return simulation.start_run(faults, **flags)


@pytest.mark.parametrize("call", ["read cloud", "list events", "list persistentvolumes"])
def test_a_read_that_is_always_slow_does_not_stop_the_repair(tmp_path, cloud, call):
    simulation = Simulation(1, tmp_path, incidents.forgotten_attachment, cloud)
    run = fix(simulation, always_slow(call))
    simulation.wait_for_runs()
    assert simulation.violations == []
    assert run.report.exit == 0 and simulation.incident.is_repaired()


@pytest.mark.parametrize("seconds", [5, 17])
def test_a_pod_that_starts_during_a_slow_read_keeps_its_disk(tmp_path, cloud, seconds):
    """The pod starts during the read that plans the repair, or during the one before the write."""
    simulation = Simulation(1, tmp_path, incidents.forgotten_attachment, cloud)
    run = fix(simulation, always_slow("read cloud"))
    simulation.scheduler.run_for(seconds)
    simulation.change_world(incidents.pod_starts_on_node_a)
    simulation.wait_for_runs()
    disk = simulation.world.disk_of("pvc-uid-data-pg-0")
    assert (disk.node, disk.state) == ("a", "attached")
    reasons = [task.reason or "" for job in run.report.jobs for task in job.tasks]
    assert run.report.exit == 4 and any("Rule 1" in reason for reason in reasons)


def test_a_lock_is_renewed_through_a_long_grace_period(tmp_path, cloud):
    simulation = Simulation(1, tmp_path, incidents.stuck_detach, cloud)
    run = fix(simulation, NetworkFaults(), grace=timedelta(minutes=4))
    simulation.scheduler.run_for(120)
    rival = fix(simulation, NetworkFaults())
    simulation.wait_for_runs()
    assert (run.report.exit, rival.report.exit) == (0, 4)
    assert simulation.violations == []


def test_ctrl_c_during_any_audit_write_leaves_a_complete_log(tmp_path, cloud, monkeypatch):
    """The signal arrives during the first fsync, then during the second, and so on to the last."""
    for chosen in itertools.count(1):
        directory = tmp_path / str(chosen)
        directory.mkdir()
        simulation = Simulation(1, directory, incidents.stuck_detach, cloud)
        run = fix(simulation, NetworkFaults())
        monkeypatch.setattr(os, "fsync", interrupting(run, at_call=chosen))
        simulation.wait_for_runs()
        assert simulation.violations == []
        assert json.loads(simulation.audit_log_lines()[-1])["event"] == "run-finished"
        if not run.interrupted:
            break
        assert run.report.exit == 130
    assert chosen > 8


def interrupting(run, at_call):
    calls = itertools.count(1)

    def fsync(descriptor):
        if next(calls) == at_call:
            run.interrupted = True
            run.process.interrupt()

    return fsync


def test_a_forced_detach_that_the_gate_stops_is_not_reported_as_sent(tmp_path, cloud, monkeypatch):
    simulation = Simulation(1, tmp_path, incidents.stuck_detach, cloud)
    run = fix(simulation, NetworkFaults())

    def fsync(descriptor):
        if "force-detach" in "".join(simulation.audit_log_lines()[1:]):
            simulation.steal_locks(run)

    monkeypatch.setattr(os, "fsync", fsync)
    simulation.wait_for_runs()
    assert (simulation.violations, run.report.exit) == ([], 4)
    assert not any("filesystem" in note.text for note in run.report.notes)


def test_a_write_whose_reply_is_lost_to_a_tls_error_may_still_take_effect(tmp_path, cloud):
    simulation = Simulation(1, tmp_path, incidents.phantom_attachment, cloud)
    run = fix(simulation, NetworkFaults(broken_tls="create pods"))
    simulation.wait_for_runs()
    assert (simulation.violations, run.report.exit) == ([], 5)
    assert any("may still take effect" in note.text for note in run.report.notes)
