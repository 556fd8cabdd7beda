"""Steps that write nothing: success is observed, not assumed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from cloud.model import Ref
from playbooks.inventory import Chain, attachment_name
from playbooks.steps.base import Progress, Wait, done_if
from playbooks.survey import Survey
from playbooks.text import listing, span


@dataclass(frozen=True)
class DiskWait(Wait):
    disk: Ref

    @property
    def target(self) -> str:
        return self.disk.id

    @property
    def name(self) -> str:
        return self.disk.name

    @property
    def reads(self) -> tuple[Ref, ...]:
        return (self.disk,)

    def chain(self, survey: Survey) -> Chain:
        return survey.inventory.chains.get(self.disk) or Chain(self.disk)

    def command(self, survey: Survey) -> str | None:
        pods = self.chain(survey).pods
        place = ("-n", pods[0].namespace) if pods else ("-A",)
        return survey.kubectl("get", "pods", *place, "-o", "wide", "--watch")

    def failure(self, survey: Survey) -> str | None:
        if survey.disk(self.disk) or survey.is_gone(self.disk):
            return None
        lasting = (gap for gap in survey.gaps if gap.source == self.disk.cloud and not gap.passing)
        return next((gap.reason for gap in lasting), None)


@dataclass(frozen=True)
class AwaitSuccessor(DiskWait):
    action = "wait-for-pod"

    def progress(self, survey: Survey) -> Progress:
        pods = self.chain(survey).pods
        return done_if(any(p.live and not p.deleting for p in pods), Progress.PENDING)

    def gives_up_after(self, survey: Survey) -> timedelta | None:
        return timedelta(seconds=15)  # None comes if the workload was scaled down.

    def describe(self, survey: Survey) -> str:
        return "Wait for the pod's controller to make a new one."


@dataclass(frozen=True)
class AwaitAttachment(DiskWait):
    action = "wait-for-attach"

    def progress(self, survey: Survey) -> Progress:
        chain = self.chain(survey)
        served = [
            bool(pod.node) and survey.site_on(chain, pod.node).served
            for pod in chain.pods
            if pod.live and not pod.deleting and pod.condition("PodScheduled").status != "False"
        ]
        # An exclusive disk can serve one node only.
        arrived = all(served) or (chain.exclusive and any(served))
        return done_if(survey.knows_use and arrived, Progress.PENDING)

    def describe(self, survey: Survey) -> str:
        nodes = listing(pod.node for pod in self.chain(survey).waiters) or "the pod's node"
        return f"Wait for Kubernetes to attach it to {nodes}."

    def command(self, survey: Survey) -> str | None:
        chain = self.chain(survey)
        if not chain.waiters or chain.in_tree:
            return super().command(survey)
        name = attachment_name(self.disk.id, chain.driver, chain.waiters[0].node)
        until = "--for=jsonpath={.status.attached}=true"
        return survey.kubectl("wait", f"volumeattachment/{name}", until, "--timeout=5m")


@dataclass(frozen=True)
class WaitOut(DiskWait):
    """For an operation that is too young to call stuck. A fresh diagnosis follows it."""

    still_young: Callable[[Survey, Chain], bool] = field(compare=False)

    def progress(self, survey: Survey) -> Progress:
        over = survey.can_end_a_wait and not self.still_young(survey, self.chain(survey))
        return done_if(over, Progress.PENDING)

    def describe(self, survey: Survey) -> str:
        limit = span(survey.stuck_after(self.disk.cloud))
        return f"Wait for it to end, or to count as stuck ({limit}); then look again."
