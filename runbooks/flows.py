"""`diagnose` and `fix`."""

from playbooks.catalogue import diagnose as every_finding
from playbooks.catalogue import notes
from playbooks.findings import Code, Severity
from playbooks.survey import Survey
from playbooks.target import Target
from playbooks.text import shell
from runbooks.gather.gatherer import Gatherer
from runbooks.runner.jobs import Job
from runbooks.session import Session

# The findings that no pod or PV in another namespace could explain better.
_SETTLED_AT_A_GLANCE = {
    Code.STUCK_ATTACHMENT,
    Code.STALE_ATTACHMENT,
    Code.IN_USE_ELSEWHERE,
    Code.ZONE_MISMATCH,
    Code.VOLUME_MISSING,
    Code.CLOUD_DENIED,
    Code.CLOUD_THROTTLED,
    Code.MOUNT_SLOW,
}


def look(gatherer: Gatherer) -> Survey:
    """The cheapest survey that gives the same findings as a whole one."""
    glance = gatherer.glance()
    if glance and all(
        each.code in _SETTLED_AT_A_GLANCE
        or (each.code, each.severity) == (Code.UNEXPLAINED, Severity.INFO)
        for each in every_finding(glance)
    ):
        return glance
    whole = gatherer.first()
    return glance if glance and len(whole.gaps) > len(glance.gaps) else whole


def report_on(session: Session, survey: Survey) -> None:
    jobs = [Job.plan(finding, survey) for finding in session.diagnose(survey)]
    session.report.diagnosed(survey, jobs)
    session.report.notes += notes(survey, session.playbooks)


def diagnose(session: Session, target: Target) -> None:
    survey = look(session.gatherer(target))
    report_on(session, survey)
    if any(job.finding.writes for job in session.report.jobs):
        words = (*survey.target.words, *session.kept_options)
        session.next_command = shell("volmedic", "fix", *words)


def fix(session: Session, target: Target) -> None:
    gatherer = session.gatherer(target)
    survey = gatherer.first()
    session.report.notes += notes(survey, session.playbooks)
    session.repair().run(gatherer, survey, session.diagnose, session.limits.max_volumes)
