"""One seed's scenario: an incident, a few runs that meet faults, and a last run that meets none."""

import random
from collections import Counter
from datetime import timedelta
from functools import partial

from playbooks.core.model.policy import Permission
from runbooks.audit import log
from runbooks.engine.settings import Settings
from tests.simulation.api_server import is_ready
from tests.simulation.connections import NetworkFaults
from tests.simulation.incidents import INCIDENTS
from tests.simulation.invariants import Hazards, Locks
from tests.simulation.run import Run
from tests.simulation.scheduler import Scheduler
from tests.simulation.world import World

PERMISSIONS = (
    Permission.FORCE_DETACH,
    Permission.EVICT,
    Permission.STOP_INSTANCE,
    Permission.DELETE_VOLUME,
)
TIMEOUT = timedelta(minutes=3)
LONGEST_SCENARIO = 3600  # Seconds. A run that is still going by then has ignored its timeout.


class Simulation:
    world_class, run_class = World, Run
    incidents, permissions = INCIDENTS, PERMISSIONS
    # A fault follows one of these events. Each number is the latest occurrence that is chosen.
    fault_moments = (("attempt", 2), ("attempt", 6), ("survey", 20))
    replay_option = "--seed"

    def __init__(self, seed, directory, stage=None, cloud=None):
        """The seed chooses the incident and the cloud, unless they are given."""
        self.seed = seed
        self.random = random.Random(seed)
        self.scheduler = Scheduler()
        cloud = cloud or self.random.choice(["aws", "azure"])
        replicas = self.random.choice([1, 2, 2, 3])
        self.world = self.world_class(
            self.scheduler, random.Random(f"cloud {seed}"), cloud, replicas
        )
        stage = stage or self.random.choice(self.incidents)
        self.incident = stage(self.world, self.random)
        self.world.reconcile()
        self.hazards, self.locks = Hazards(self.world), Locks(self.world)
        self.history, self.violations, self.runs = [], [], []
        self.world_changed = self.audit_log_is_broken = False
        self.pods_once_ready = set()  # Their uids.
        self._audit_log = directory / "audit.jsonl"
        self._grace = timedelta(seconds=self.random.choice([15, 30]))
        self._event_counts, self._triggers = Counter(), []
        self.log(f"{stage.__name__} on {cloud}, with {replicas} replicas")
        random.seed(seed)  # For the jitter in the product's backoff.
        self.scheduler.call_every(1, self._tick)

    def play(self):
        self._plan_faults(self._start_faulty_run())
        self.wait_for_runs()
        self.finish()

    def finish(self):
        self._run_without_faults()
        # Unwinding a killed run's threads executes its cleanup code, which is not to be checked.
        kept = list(self.history), list(self.violations)
        for run in self.runs:
            run.process.discard()
        self.history, self.violations = kept

    def failure_report(self):
        replay = (
            f"Replay it with: uv run python -m tests.simulation {self.replay_option} {self.seed}"
        )
        return "\n".join([f"Seed {self.seed} broke an invariant:", *self.violations, replay])

    def log(self, text):
        self.history.append(f"{self.scheduler.now:8.2f}  {text}")

    def audit_log_lines(self):
        path = self._moved_audit_log if self.audit_log_is_broken else self._audit_log
        return path.read_text().splitlines() if path.exists() else []

    def happened(self, event):
        """Faults are timed from events in a run, because the risky moments are short."""
        self._event_counts[event] += 1
        for wanted, number, delay, fault in self._triggers:
            if (wanted, number) == (event, self._event_counts[event]):
                self.scheduler.call_later(delay, fault)

    def _tick(self):
        self.world.reconcile()
        self.hazards.update()
        pods = self.world.api.all("pods")
        self.pods_once_ready.update(pod["metadata"]["uid"] for pod in pods if is_ready(pod))

    def start_run(self, faults, has_named_target=True, answers=None, **flags):
        flags = {"timeout": TIMEOUT, "grace": self._grace} | flags
        settings = Settings(writes=True, audit_log=self._audit_log, **flags)
        run = self.run_class(
            self, f"run-{len(self.runs) + 1}", settings, faults, has_named_target, answers
        )
        self.runs.append(run)
        self.log(f"{run.id} starts")
        return run

    def _start_faulty_run(self):
        chance, answers = self.random.random, random.Random(self.random.random())
        allow = [each for each in self.permissions if chance() < 0.93]
        consent = self.random.choices(["flags", "person", "nobody"], [60, 36, 4])[0]

        def answer():
            return answers.random() < 0.85, answers.choice([0.5, 3, 8, 45])

        return self.start_run(
            self._network_faults(),
            has_named_target=chance() < 0.85,
            answers=answer if consent == "person" else None,
            yes=consent == "flags",
            allow=allow if consent != "person" else (),
            dry_run=chance() < 0.04,
        )

    def _network_faults(self):
        def sometimes(*rates):
            return self.random.choice(rates) if self.random.random() < 0.25 else 0

        slow_calls = [
            ("",),
            ("list pods",),
            ("list events", "read cloud"),
            ("get leases", "get vm"),
        ]
        denied = ["list pods", "list persistentvolumes", "list poddisruptionbudgets", "read cloud"]
        faults = NetworkFaults(
            failure_rate=sometimes(0.02, 0.2),
            throttling_rate=sometimes(0.003, 0.02),
            lost_reply_rate=sometimes(0.02, 0.2),
        )
        if self.random.random() < 0.35:
            faults.slow_calls = self.random.choice(slow_calls)
            faults.slow_rate = 0.03 if faults.slow_calls == ("",) else self.random.choice([0.3, 1])
        if self.random.random() < 0.04:
            faults.denied = self.random.choice(denied)
        return faults

    def _plan_faults(self, run):
        on_the_run = [
            self._interrupt,
            self._interrupt,
            self._kill,
            self._suspend,
            self.steal_locks,
        ]
        on_the_run += [self._start_rival, self._break_audit_log]
        for _ in range(self.random.choice([0, 1, 1, 2])):
            self._add_trigger(partial(self.random.choice(on_the_run), run))
        if self.random.random() < 0.5:
            self._add_trigger(partial(self.change_world, self.random.choice(self.incident.changes)))

    def _add_trigger(self, fault):
        event, most = self.random.choice(self.fault_moments)
        if self.runs[0].is_present and self.random.random() < 0.3:
            event, most = "prompt", 2
        delay = self.random.choice([0, self.random.uniform(0, 0.2), self.random.uniform(0, 5)])
        self._triggers.append((event, self.random.randint(1, most), delay, fault))

    def change_world(self, change):
        self.log(change.__name__)
        self.world_changed = True
        change(self.world)
        self.world.api.commit()

    def _interrupt(self, run):
        if not (run.is_over or run.interrupted or run.process.suspended_until > self.scheduler.now):
            self.log(f"{run.id} gets Ctrl-C")
            run.interrupted = True
            run.process.interrupt()

    def _kill(self, run):
        self.log(f"{run.id} is killed")
        run.process.kill()

    def _suspend(self, run):
        self.log(f"{run.id} is suspended")
        run.is_slow = True
        run.process.suspend(self.random.choice([12, 50]))
        if self.random.random() < 0.5:
            self.scheduler.call_later(35, partial(self._start_rival, run))

    def steal_locks(self, run):
        self.log("someone overwrites the locks")
        for lease in self.world.api.all("leases"):
            if "holderIdentity" in lease["spec"]:
                lease["spec"]["holderIdentity"] = "someone else"
        self.world.api.commit()
        self.locks.update()

    def _start_rival(self, run):
        if not run.is_over:
            self.start_run(self._network_faults(), yes=True, allow=self.permissions)

    @property
    def _moved_audit_log(self):
        return self._audit_log.with_suffix(".moved")

    def _break_audit_log(self, run):
        if not (self.audit_log_is_broken or run.is_over):
            self.log("the audit log becomes unwritable")
            self.audit_log_is_broken = True
            self._audit_log.rename(self._moved_audit_log)
            self._audit_log.mkdir()

    def wait_for_runs(self):
        def all_over():
            return all(run.is_over for run in self.runs)

        self.scheduler.run_until(lambda: all_over() or self.scheduler.now > LONGEST_SCENARIO)
        if not all_over():
            self.violations.append("a run has not ended")

    def _repair_is_possible(self):
        return not self.world_changed

    def _run_without_faults(self):
        """Leaving a disk stuck is a failure too. After any fault, the same command must finish."""
        self._triggers.clear()
        self.scheduler.run_for(50)  # Locks expire, and requests in flight arrive.
        if self.audit_log_is_broken:
            self.audit_log_is_broken = False
            self._audit_log.rmdir()
            self._moved_audit_log.rename(self._audit_log)
        run = self.start_run(NetworkFaults(), yes=True, allow=self.permissions)
        self.wait_for_runs()
        succeeded = run.report and run.report.exit == 0 and self.incident.is_repaired()
        if self._repair_is_possible() and not succeeded:
            self.violations.append(f"{run.id} met no fault, and did not repair the incident")
        if any(f"run {run.id}," in holder for holder, _ in self.locks.snapshot()):
            self.violations.append(f"{run.id} met no fault, and did not release its locks")
        if problem := log.verify(self._audit_log).reason:
            self.violations.append(f"the audit log does not verify: {problem}")
