"""Sends the writes that are due, and moves each task to the state that its reply calls for."""

from collections.abc import Sequence
from functools import partial

from cloud.protocol import CANNOT_STOP, CloudError, WriteReceipt
from k8s.errors import KubeError
from playbooks.core.steps.footprint import Footprint, RemovalKind
from playbooks.core.steps.requests import CloudRequest, merge_effects, request_for
from runbooks.engine.calls import Calls, backoff
from runbooks.engine.runner.events import EventPublisher
from runbooks.engine.runner.freshness import TOO_OLD, Freshness, StaleSurvey
from runbooks.engine.runner.jobs import Job, JobTask
from runbooks.engine.runner.locks import Locks
from runbooks.engine.runner.sending import Sender
from runbooks.engine.runner.tasks import Accepted, RunningInCloud, Sending, Status, Task, TaskState
from runbooks.engine.runner.tracker import Tracker
from runbooks.engine.runner.write_gate import NotSent, PendingWrite, WriteGate, reason_not_to_send

_CONCURRENT_WRITES = 32
_FIRST_RESEND_DELAY_SECONDS = 5.0

_Reply = WriteReceipt | CloudError | KubeError | NotSent


class Writer:
    def __init__(
        self, calls: Calls, sender: Sender, locks: Locks, tracker: Tracker, events: EventPublisher
    ) -> None:
        self._calls = calls
        self._sender = sender
        self._locks = locks
        self._tracker = tracker
        self._events = events

    def send(self, due_tasks: Sequence[JobTask], freshness: Freshness) -> None:
        groups, sent_tasks = _one_group_for_each_request(due_tasks, self._tracker.jobs), []
        for start in range(0, len(groups), _CONCURRENT_WRITES):
            if self._calls.throttle_seconds_left():
                break  # The next pass reads again.
            batch = groups[start : start + _CONCURRENT_WRITES]
            locked_groups = self._locks.groups_with_confirmed_locks(
                [list(map(self._tracker.latest_job_task, g)) for g in batch]
            )
            sent_tasks += self._send_concurrently(locked_groups, freshness)
        self._events.publish_writes(sent_tasks)

    def _send_concurrently(
        self, groups: Sequence[list[JobTask]], freshness: Freshness
    ) -> list[JobTask]:
        """Sends one request for each group, and returns the tasks that may have taken effect."""
        gate = WriteGate(self._locks, self._calls.clock)
        writes: list[PendingWrite] = []
        try:
            for group in groups:
                writes += filter(None, [self._prepare_write(group, freshness)])
            sends = [partial(self._send, write, gate) for write in writes]
            replies = self._calls.run_concurrently(sends, _CONCURRENT_WRITES)
        except BaseException:
            # After Ctrl-C the sender threads keep running. Close the gate so that they send nothing
            # more, and count each write that had not passed the gate as unsent.
            possibly_sent_ids = {
                (job.id, task.id) for write in gate.close() for job, task in write.job_tasks
            }
            for job, task in map(
                self._tracker.latest_job_task, (job_task for each in groups for job_task in each)
            ):
                if isinstance(task.state, Sending) and (job.id, task.id) not in possibly_sent_ids:
                    self._tracker.save(job.with_task(_counted_as_unsent(task)))
            raise
        sent_tasks: list[JobTask] = []
        for write, reply in zip(writes, replies, strict=True):
            if isinstance(reply, NotSent) and str(reply) == TOO_OLD:
                freshness.note_expired_before_request()
            if self._handle_reply(write, reply):
                sent_tasks += write.job_tasks
                self._note_detaches_sent_with(write.job_tasks[0][1].footprint)
        return sent_tasks

    def _prepare_write(self, group: list[JobTask], freshness: Freshness) -> PendingWrite | None:
        """Makes the request and its audit records, unless it is already clear that it must wait."""
        try:
            context = freshness.fresh_context_for([task for _, task in group])
        except StaleSurvey as stale:
            self._delay_writes(group, str(stale))
            return None
        group = [(job, task.updated_from(context.survey)) for job, task in group]
        for job, task in group:
            if objection := reason_not_to_send(job, task, context):
                self._delay_writes(group, objection)
                return None
        job_tasks = tuple(
            self._tracker.start_attempt(job, task, context.survey) for job, task in group
        )
        effect = merge_effects([task.effect for _, task in job_tasks if task.effect])
        return PendingWrite(job_tasks, request_for(effect, context.survey), context)

    def _delay_writes(self, group: list[JobTask], reason: str) -> None:
        for job, task in group:
            self._tracker.save(job.with_task(task.with_delay_reason(reason)))

    def _send(self, write: PendingWrite, gate: WriteGate) -> _Reply:
        """Sends one write, and returns the reply or the error.

        This may run on a sender thread, so it changes no task and records nothing.
        """
        try:
            # Run the gate's check at the moment of the request, and not here. A provider may first
            # read, or wait for throttling to end.
            with self._calls.checking_writes(partial(gate.raise_unless_allowed, write)):
                return self._sender.send(write.request)
        except (NotSent, CloudError, KubeError) as error:
            return error

    def _handle_reply(self, write: PendingWrite, reply: _Reply) -> bool:
        """Updates the tasks from the reply. Returns whether the write may have taken effect."""
        job_tasks = [self._tracker.latest_job_task(each) for each in write.job_tasks]
        footprint = job_tasks[0][1].footprint
        not_found_is_success = footprint.is_retry_annotation or footprint.attachment_to_delete
        if isinstance(reply, KubeError) and reply.status == 404 and not_found_is_success:
            reply = WriteReceipt(reply.request_id)
        if isinstance(reply, NotSent):
            unsent_tasks = [(job, _counted_as_unsent(task)) for job, task in job_tasks]
            self._handle_error(
                unsent_tasks, KubeError(f"not sent, because {reply}", retryable=True)
            )
            return False
        if not isinstance(reply, WriteReceipt):
            got_no_reply = isinstance(reply, KubeError) and reply.got_no_reply
            was_rejected = reply.throttled or not (reply.retryable or got_no_reply)
            if was_rejected:
                job_tasks = [(job, _counted_as_rejected(task)) for job, task in job_tasks]
            self._handle_error(job_tasks, reply)
            return not was_rejected
        now = self._calls.clock.now()
        for job, task in job_tasks:
            state: TaskState = Accepted(now + task.step.schedule.resend_after.total_seconds())
            if reply.operation and isinstance(write.request, CloudRequest):
                state = RunningInCloud(write.request.cloud, reply, poll_at=now)
            accepted_at = task.history.first_accepted_at
            task = _with_request_id(task, reply.request_id)
            task = task.with_state(
                state, first_accepted_at=now if accepted_at is None else accepted_at
            )
            self._tracker.save(job.with_task(task))
        return True

    def _handle_error(self, job_tasks: Sequence[JobTask], error: CloudError | KubeError) -> None:
        first_task, now = job_tasks[0][1], self._calls.clock.now()
        # The tasks share one wait, so that their retry is again one request.
        wait = backoff(
            first_task.attempts, first_task.step.schedule.first_retry_delay.total_seconds(), error
        )
        reason = f"{error.message.rstrip('.')}. {error.hint}".strip()
        cannot_stop = isinstance(error, CloudError) and error.code == CANNOT_STOP
        for job, task in job_tasks:
            task = _with_request_id(task, error.request_id)
            if error.retryable:
                self._tracker.record_failed_attempt(job, task, error.message, now + wait, wait)
            elif task.step.schedule.is_optional or (cannot_stop and job.fallback_of(task)):
                self._tracker.save(job.skip_impossible(task, reason, now))
            else:
                self._tracker.save(job.finish(task, Status.FAILED, reason))

    def _note_detaches_sent_with(self, sent_write: Footprint) -> None:
        """Records which other tasks' detaches this write has carried out.

        An update of an Azure VM also carries out other tasks' pending detaches.
        """
        included_disks = {
            disk
            for disk, removal_kind in sent_write.removed_disks.items()
            if removal_kind is RemovalKind.COMPLETES_PENDING_DETACH
        }
        for job in self._tracker.jobs if included_disks else ():
            for task in job.open_tasks:
                task_disks = {
                    d
                    for d, removal_kind in task.footprint.removed_disks.items()
                    if removal_kind is RemovalKind.DETACH
                }
                if (
                    task.footprint.write_queue == sent_write.write_queue
                    and task_disks
                    and task_disks <= included_disks
                ):
                    job = job.with_task(task.with_state(task.state, sent_with_other_task=True))
            self._tracker.save(job)

    def poll_operations(self) -> None:
        """Asks the cloud about each operation that is due to be polled."""
        now, by_operation = self._calls.clock.now(), dict[RunningInCloud, list[JobTask]]()
        for job in self._tracker.jobs:
            for task in job.open_tasks:
                if isinstance(task.state, RunningInCloud) and now >= task.state.poll_at:
                    by_operation.setdefault(task.state, []).append((job, task))
        answers = self._calls.run_concurrently([partial(self._poll, each) for each in by_operation])
        for (operation, job_tasks), answer in zip(by_operation.items(), answers, strict=True):
            if isinstance(answer, CloudError):
                self._handle_error(job_tasks, answer)
                continue
            now = self._calls.clock.now()
            # Allow a resend after a short wait. An operation that has ended may have changed
            # nothing, but its effect may also just be missing from the surveys so far.
            wait = backoff(job_tasks[0][1].attempts, _FIRST_RESEND_DELAY_SECONDS)
            state: TaskState = Accepted(resend_at=now + wait)
            if answer:
                state = RunningInCloud(operation.cloud, operation.receipt, now + answer.retry_after)
            for job, task in job_tasks:
                self._tracker.save(job.with_task(task.with_state(state)))

    def _poll(self, operation: RunningInCloud) -> WriteReceipt | CloudError | None:
        try:
            return self._sender.poll(operation.cloud, operation.receipt)
        except CloudError as error:
            return error


def _one_group_for_each_request(
    due_tasks: Sequence[JobTask], jobs: Sequence[Job]
) -> list[list[JobTask]]:
    """Groups the writes that can share a request, and picks one group from each write queue."""
    groups: dict[object, list[JobTask]] = {}
    for job, task in sorted(
        due_tasks, key=lambda job_task: not job_task[1].step.schedule.goes_first
    ):
        groups.setdefault((task.step.action, task.footprint.batch or job.id), []).append(
            (job, task)
        )
    tasks = (task for job in jobs for task in job.open_tasks)
    busy_queues = {
        task.footprint.write_queue for task in tasks if isinstance(task.state, RunningInCloud)
    }
    chosen_groups = []
    for group in groups.values():
        write_queue = group[0][1].footprint.write_queue
        if write_queue is None or write_queue not in busy_queues:
            busy_queues.add(write_queue)
            chosen_groups.append(group)
    return chosen_groups


def _counted_as_unsent(task: Task) -> Task:
    return task.with_state(task.state, unsent_attempts=task.history.unsent_attempts + 1)


def _counted_as_rejected(task: Task) -> Task:
    return task.with_state(task.state, rejected_attempts=task.history.rejected_attempts + 1)


def _with_request_id(task: Task, request_id: str) -> Task:
    ids = (*task.history.request_ids, *filter(None, [request_id]))
    return task.with_state(task.state, request_ids=ids)
