"""`volmedic preflight`."""

from collections.abc import Sequence
from dataclasses import replace

from cloud.dialects import DIALECTS
from k8s.gates.lifetimes import Version
from playbooks.core.model.survey import Survey
from playbooks.core.model.target import Kind, Target
from playbooks.core.wording.commands import Note, volmedic
from playbooks.core.wording.text import count, join_names, with_options
from playbooks.planners.preflight import limits, run_preflight, stranding
from playbooks.planners.preflight.drains import Drains
from runbooks.commands.diagnose import saved_survey
from runbooks.commands.session import Session
from runbooks.engine.gather.disruption import with_scheduling_data
from runbooks.engine.gather.request import SurveyRequest
from runbooks.engine.gather.targets import check_target
from runbooks.engine.reporting.coverage import Coverage
from runbooks.engine.reporting.report import Report
from runbooks.engine.runner.planning import plan_job
from runbooks.errors import Problem


def preflight(
    session: Session,
    target: Target,
    version: Version | None,
    names: Sequence[str],
    node_selector: str | None = None,
) -> Report:
    """Checks drains, an upgrade, or both.

    With --upgrade-to, drains are checked only if there is a target.
    """
    checks_drains = version is None or target.kind is not Kind.CLUSTER or bool(node_selector)
    if names:
        survey = saved_survey(session, target, names, scheduling=checks_drains)
        # A live preflight needs no cloud data, so files that lack it are not incomplete.
        survey = replace(survey, gaps=tuple(e for e in survey.gaps if e.source not in DIALECTS))
    else:
        request = replace(
            session.request(target), read_clouds=False, always_read_kubelet_gates=bool(version)
        )
        survey = _read(session, request, checks_drains)
        if checks_drains and stranding.needs_disk_types_from_cloud(Drains(survey, node_selector)):
            survey = _with_cloud_gaps_as_notes(
                _read(session, replace(request, read_clouds=True), True)
            )
    drains = Drains(survey, node_selector) if checks_drains else None
    report = _report_on(session, survey, drains, version)
    if len(report.jobs) <= 1 or session.terminal.details:
        return report
    words = with_options(session.settings.words, "--details")
    return replace(report, next_command=volmedic(*words))


def _read(session: Session, request: SurveyRequest, checks_drains: bool) -> Survey:
    survey, connections = check_target(session.gatherer.gather(request)), session.connections
    return (
        with_scheduling_data(survey, connections.client, connections.calls)
        if checks_drains
        else survey
    )


def _with_cloud_gaps_as_notes(survey: Survey) -> Survey:
    """Turns the cloud's gaps into notes.

    A preflight needs no cloud credentials, so their absence must not change its exit code.
    """
    gap_reasons = (gap.reason for gap in survey.gaps if gap.source in DIALECTS)
    notes = (
        f"volmedic could not check whether the disks are zone-redundant. {reason}"
        for reason in gap_reasons
    )
    gaps = tuple(gap for gap in survey.gaps if gap.source not in DIALECTS)
    return replace(survey, gaps=gaps, notes=(*survey.notes, *notes))


def _report_on(
    session: Session, survey: Survey, drains: Drains | None, version: Version | None
) -> Report:
    if drains and drains.node_selector and not drains.groups and "nodes" in survey.cluster.covered:
        hint = "To see the nodes' labels, run `kubectl get nodes --show-labels`."
        raise Problem(f"no node matches {drains.node_selector}", hint)
    if drains and not (drains.groups or drains.drains_each_node_separately or survey.gaps):
        raise Problem(
            f"{survey.target} is not on a node, so there is no drain to check", "Name a node."
        )
    jobs = [plan_job(finding, survey) for finding in run_preflight(survey, drains, version)]
    notes = list(limits.notes_on_drains(drains)) if drains else []
    notes += limits.notes_on_upgrade(survey, version) if version else ()
    return replace(
        Report.of(survey, jobs, session.settings.fail_on).with_notes(*map(Note, notes)),
        gaps=(*survey.gaps, *limits.gaps(survey, drains, version)),
        all_clear=_all_clear(drains, version, bool(notes)),
        coverage=Coverage(limits.checks(survey, drains, version)),
    )


def _all_clear(drains: Drains | None, version: Version | None, has_notes: bool) -> str:
    sentences = []
    if drains:
        if drains.node_selector:
            nodes = f"any single node with {drains.node_selector} ({len(drains.groups)} in all)"
        elif drains.drains_each_node_separately:
            nodes = "any single node"
        else:
            nodes = join_names(drains.drained_nodes)
        volumes = {
            id(volume)
            for each in drains.rescheduled_pods
            for volume in drains.target_volumes_of(each)
        }
        namespace = drains.survey.target.namespace
        namespace_phrase = f" in the namespace {namespace}" if namespace else ""
        sentences.append(
            f"A drain of {nodes} should leave nothing stuck{namespace_phrase}: "
            f"{count(len(volumes), 'volume')} checked."
        )
    if version:
        sentences.append(f"Nothing was found to block an upgrade to {version}.")
    if has_notes:
        sentences.append("See the notes.")
    if not drains:
        sentences.append("To check the drains too, run again without --upgrade-to.")
    return " ".join(sentences)
