"""One run of a command that writes: plan, run the steps, diagnose again, and record it all."""

import os
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from k8s.config_maps import ConfigMaps
from k8s.lease import Leases
from playbooks.core.model.finding import Finding
from playbooks.core.model.policy import EVERY_WRITE, Permission
from playbooks.core.model.survey import ExtraReads, Gap, Survey
from playbooks.core.wording.commands import Command, Note, volmedic
from playbooks.core.wording.text import count
from runbooks.audit.backups import Backups
from runbooks.audit.cluster_log import ClusterLog
from runbooks.audit.log import AuditLogUnwritable, Recorder, log_path
from runbooks.engine.calls import CALL_ERRORS
from runbooks.engine.connections import Connections
from runbooks.engine.gather.request import Surveyor, SurveyRequest
from runbooks.engine.reporting.coverage import Coverage
from runbooks.engine.reporting.incidents import incidents_of
from runbooks.engine.reporting.next_steps import explicit_target_for
from runbooks.engine.reporting.report import Report
from runbooks.engine.runner import resolution
from runbooks.engine.runner.audit_mirror import AuditMirror
from runbooks.engine.runner.consent import ConsentSource
from runbooks.engine.runner.dry_run import check_rights, lacks_rights, missing_lock_rights
from runbooks.engine.runner.events import EventPublisher
from runbooks.engine.runner.interfaces import Approver, Observer
from runbooks.engine.runner.jobs import Job
from runbooks.engine.runner.last_record import run_finished_record
from runbooks.engine.runner.locks import FileLocks, Locks, LockStore
from runbooks.engine.runner.loop import Runner
from runbooks.engine.runner.planning import BatchLimit, plan_job, plan_jobs
from runbooks.engine.runner.rerun import with_consent_flags
from runbooks.engine.runner.sending import Sender
from runbooks.engine.runner.tasks import Status
from runbooks.engine.runner.tracker import Tracker
from runbooks.engine.runner.writer import Writer
from runbooks.engine.settings import Settings
from runbooks.errors import Exit, Problem, as_problem

Planner = Callable[[Survey], list[Finding]]

_MAX_ROUNDS = 3
_FINAL_SURVEY_SECONDS = 5  # The final survey gets this long, even after --timeout.


class Repair:
    """Plans and carries out the repairs of one `fix`, `apply`, `restore`, `undo` or `gates` run."""

    def __init__(
        self,
        run_id: str,
        settings: Settings,
        connections: Connections,
        surveyor: Surveyor,
        observer: Observer,
        approver: Approver,
    ) -> None:
        self._settings = settings
        self._connections = connections
        self._surveyor = surveyor
        self._observer = observer
        self._gaps: Sequence[Gap] = ()
        self._last_survey: Survey | None = None
        self._chosen_exit: Exit | None = None
        self._jobs_in_progress: Sequence[Job] = ()  # The current round's jobs.
        calls, context = connections.calls, None if settings.offline else connections.client.context
        self._recorder = Recorder(log_path(settings.audit_log), run_id, context)
        self._tracker = tracker = Tracker(self._recorder, observer, calls)
        self._consent = ConsentSource(settings, approver, tracker)
        self._locks = Locks(self._lock_store(), tracker, calls)
        self._sender = Sender(connections, Backups(self._recorder.path))
        self._batch_limit = BatchLimit(
            settings.batch,
            list(Permission) if self._consent.is_interactive else settings.allow,
            partial(lacks_rights, sender=self._sender),
        )
        self._events = EventPublisher(connections, tracker, settings.reason)
        writer = Writer(calls, self._sender, self._locks, tracker, self._events)
        self._runner = Runner(
            surveyor, self._consent, self._locks, writer, tracker, calls, observer
        )

    def run(
        self,
        request: SurveyRequest,
        survey: Survey,
        planner: Planner,
        max_volumes: int | None = None,
        rounds: int = _MAX_ROUNDS,
        coverage: Coverage | None = None,
    ) -> Report:
        """Runs the repairs, and returns the report.

        An error or an interrupt ends the repairs, and becomes the report's error.
        """
        run_rounds = partial(self._run_rounds, request, survey, planner, max_volumes, rounds)
        return self._run_and_record(survey, run_rounds, coverage)

    def _run_and_record(
        self, survey: Survey, work: Callable[[], None], coverage: Coverage | None
    ) -> Report:
        self._gaps, error = survey.gaps, None
        mirror = self._start_mirror()
        try:
            self._record_start(survey)
            work()
        except (Exception, KeyboardInterrupt) as raised:
            error = as_problem(raised)
            self._observer.crashed(traceback.format_exc())
        try:
            with self._connections.calls.defer_interrupts():
                report = self._clean_up(survey, error, coverage, mirror)
        except KeyboardInterrupt as raised:
            return replace(report, error=error or as_problem(raised))
        return report

    def _clean_up(
        self,
        survey: Survey,
        error: Problem | None,
        coverage: Coverage | None,
        mirror: AuditMirror | None,
    ) -> Report:
        """Releases the locks, completes the audit log, and returns the report."""
        if error:
            self._stop_jobs(error)
        self._connections.calls.shorten_limits_for_cleanup()
        self._locks.release_all()
        self._events.publish_outcomes()
        self._add_follow_up_notes(self._runner.newest_survey or survey)
        notes = list(self._tracker.notes)
        notes += resolution.unready_node_notes(self._tracker.jobs, self._last_survey or survey)
        if deferred_count := sum(job.deferred for job in self._tracker.jobs):
            notes.append(Note(f"--batch left {count(deferred_count, 'finding')} for the next run."))
        report = replace(
            Report.of(survey, self._tracker.jobs, self._settings.fail_on).with_notes(*notes),
            last_survey=self._last_survey,
            gaps=tuple(self._gaps),
            coverage=coverage,
            error=error,
            dry_run=self._settings.dry_run,
            is_repair=True,
            undo_command=self._undo_command(),
            chosen_exit=self._chosen_exit,
        )
        with suppress(AuditLogUnwritable):
            self._recorder.append("run-finished", **run_finished_record(report))
        if warning := mirror and mirror.finish():
            return report.with_notes(Note(f"Warning: {warning}"))
        return report

    def _add_follow_up_notes(self, survey: Survey) -> None:
        """Tells the user what the current round has done, even if it was interrupted."""
        jobs, self._jobs_in_progress = self._tracker.latest_jobs(self._jobs_in_progress), ()
        for job in jobs:
            self._tracker.notes += resolution.follow_up_notes(job, survey)

    def _start_mirror(self) -> AuditMirror | None:
        """Starts copying the audit log to the cluster, if that was requested and is possible.

        A dry run makes no copy, because it must leave nothing in the cluster. Nor does a run with
        `--forbid all`.
        """
        settings, recorder = self._settings, self._recorder
        if not settings.audit_to_cluster or settings.dry_run or EVERY_WRITE in settings.forbidden:
            return None
        if settings.offline:
            self._tracker.notes.append(
                Note("The audit record was not copied to the cluster, because of --offline.")
            )
            return None
        store = ConfigMaps(self._connections.client, settings.lock_namespace)
        mirror = AuditMirror(ClusterLog(store), recorder.run, recorder.path)
        recorder.on_append = mirror.add
        return mirror

    def _run_rounds(
        self,
        request: SurveyRequest,
        survey: Survey,
        planner: Planner,
        max_volumes: int | None,
        rounds: int,
    ) -> None:
        """Plans and runs the repairs, for at most `rounds` rounds.

        A finding that was too recent to repair may need another round once it is older.
        """
        tracker, findings = self._tracker, planner(survey)
        for _ in range(rounds):
            planned_jobs, survey = self._plan(findings, request, survey, planner)
            other_jobs = [*tracker.jobs, *(job for job in planned_jobs if job.deferred)]
            jobs = [job for job in planned_jobs if not job.deferred]
            tracker.set_jobs([*tracker.jobs, *planned_jobs])
            self._consent.refuse_unsafe_jobs(jobs, survey.target)
            self._check_max_volumes(survey, max_volumes)
            if self._settings.dry_run:
                self._dry_run(tracker.latest_jobs(jobs), survey)
                return
            if not any(job.open_tasks for job in tracker.latest_jobs(jobs)):
                return
            self._observer.planned([job for job in tracker.jobs if not job.deferred])
            self._jobs_in_progress = jobs
            self._runner.run(jobs, request, survey)
            jobs = tracker.latest_jobs(jobs)
            tasks = [task for job in jobs for task in job.tasks]
            if all(task.history.reached_at is None for task in tasks):
                return
            self._connections.calls.extend_deadline(_FINAL_SURVEY_SECONDS)
            survey = self._surveyor.gather(
                request.with_extra_reads(task.extra_reads for task in tasks)
            )
            self._gaps, self._last_survey = survey.gaps, survey
            self._add_follow_up_notes(survey)
            result = resolution.resolve(other_jobs, jobs, survey, planner(survey))
            tracker.set_jobs(result.jobs)
            if not (findings := result.next_round_findings):
                return
        tracker.set_jobs([*tracker.jobs, *(plan_job(finding, survey) for finding in findings)])

    def _plan(
        self, findings: list[Finding], request: SurveyRequest, survey: Survey, planner: Planner
    ) -> tuple[list[Job], Survey]:
        """Returns the jobs, and the survey on which they were planned."""
        jobs = plan_jobs(findings, survey)
        reads = ExtraReads().merged_with(task.extra_reads for job in jobs for task in job.tasks)
        if not survey.eviction_access.may_evict_by_namespace.keys() >= set(
            reads.eviction_namespaces
        ):
            # Removing a pod needs more facts than a diagnosis reads, even for a dry run.
            survey = self._surveyor.gather(request.with_extra_reads([reads]))
            self._gaps, jobs = survey.gaps, plan_jobs(planner(survey), survey)
            self._tracker.notes += map(Note, survey.notes)
        return self._batch_limit.defer_excess_jobs(jobs), survey

    def _undo_command(self) -> Command | None:
        tasks = (task for job in self._tracker.jobs for task in job.tasks)
        if not any(task.may_have_had_effect and task.footprint.is_reversible for task in tasks):
            return None
        return volmedic("undo", self._recorder.run, *self._settings.lock_and_log_options)

    def _lock_store(self) -> LockStore:
        recorder, connections = self._recorder, self._connections
        owner = f"{recorder.actor} (run {recorder.run}, pid {os.getpid()})"
        if self._settings.offline:
            return FileLocks(log_path(None).parent / "locks", owner)
        return Leases(connections.client, connections.calls, self._settings.lock_namespace, owner)

    def _check_max_volumes(self, survey: Survey, max_volumes: int | None) -> None:
        findings_to_repair = [
            job.finding
            for job in self._tracker.jobs
            if job.remaining_planned_writes or job.resolved
        ]
        volumes = {each.volume or each.identity for each in findings_to_repair if each.has_writes}
        if (
            max_volumes is None
            or survey.target.is_named_by_user
            or self._consent.is_interactive
            or len(volumes) <= max_volumes
        ):
            return
        worst_incidents = incidents_of(
            job for job in self._tracker.jobs if job.remaining_planned_writes
        )[:1]
        hint = "So many problems at once often mean an outage. Raise --max-volumes, or use --batch."
        for each in (incident for incident in worst_incidents if incident.jobs_by_node):
            permissions = (
                permission
                for job in each.jobs
                for task in job.remaining_planned_writes
                for permission in task.required_permissions
            )
            words = ("fix", *explicit_target_for(each).cli_args, *self._settings.rerun_options)
            suggested_command = with_consent_flags(words, permissions).render(survey.destination)
            hint += f" Or repair only the worst incident: {suggested_command}"
        raise Problem(
            f"this run would change {count(len(volumes), 'volume')}, and --max-volumes is "
            f"{max_volumes}",
            hint,
            Exit.REFUSED,
        )

    def _dry_run(self, jobs: list[Job], survey: Survey) -> None:
        missing_rights = []
        if not self._settings.offline and any(job.remaining_planned_writes for job in jobs):
            missing_rights = missing_lock_rights(
                self._connections.client, self._settings.lock_namespace
            )
        untested_gaps = check_rights(jobs, survey, self._sender, self._tracker, missing_rights)
        self._gaps = [*self._gaps, *untested_gaps]

    def _record_start(self, survey: Survey) -> None:
        settings, connections = self._settings, self._connections
        identities = {} if settings.offline else {"kubernetes": connections.client.user()}
        self._events.user = identities.get("kubernetes", "")
        for cloud in survey.cloud_views:
            try:
                identities[cloud] = connections.provider(cloud).identity()
            except CALL_ERRORS as error:
                identities[cloud] = f"unknown ({error.message})"
        self._recorder.append(
            "run-started",
            command=["volmedic", *settings.words],
            identities=identities,
            reason=settings.reason,
            dry_run=settings.dry_run,
            yes=settings.yes,
            allow=settings.allow,
            forbid=sorted(settings.forbidden),
            offline=settings.offline,
            to_cluster=self._recorder.on_append is not None,
            cluster=None if settings.offline else connections.cluster_uid,
        )

    def _stop_jobs(self, problem: Problem) -> None:
        """Stops all jobs after an error or Ctrl-C, and records the end of each started attempt."""
        for job in self._tracker.jobs:
            for task in (each for each in job.open_tasks if each.has_unfinished_attempt):
                missed_event = "the result was known" if task.was_sent else "the request was sent"
                with suppress(AuditLogUnwritable):
                    reason = f"{problem.message} before {missed_event}"
                    self._tracker.save(job.finish(task, Status.FAILED, reason))
        self._tracker.set_jobs(replace(job, stopped=True) for job in self._tracker.jobs)
