"""`volmedic doctor` checks the access and the rights that a diagnosis and a repair need."""

import os
from collections.abc import Iterator
from dataclasses import fields, replace
from datetime import timedelta
from functools import partial
from typing import Any

from cloud.dialects import DIALECTS
from cloud.model import CloudView, Ref, placeholder_snapshot
from cloud.protocol import CloudChange, Dialect, Json, Provider, Verb
from cloud.snapshot_tags import RUN_TAG
from k8s.client import Client
from k8s.errors import KubeError
from playbooks.core.analysis import drivers
from playbooks.core.model.survey import Survey
from playbooks.core.model.target import Target
from playbooks.core.wording.text import count, format_duration, join_names
from runbooks import SCHEMA
from runbooks.audit.log import log_path, verify
from runbooks.commands.session import Session
from runbooks.engine import rights
from runbooks.engine.calls import CALL_ERRORS
from runbooks.engine.reporting.checks import Check, readiness
from runbooks.engine.rights import RightUsage
from runbooks.engine.settings import Setting, Settings
from runbooks.errors import Exit
from runbooks.ui.doctor_text import doctor_lines

_PURPOSES = {
    Verb.DETACH: "detach a stuck disk",
    Verb.STOP: "stop the VM of a dead node",
    Verb.START: "undo the stop of a VM",
    Verb.TERMINATE: "terminate a dead VM that cannot be stopped",
    Verb.SNAPSHOT: "take the safety snapshot that every deletion needs",
    Verb.DELETE: "delete an unused disk",
    Verb.RESTORE: "restore a disk from a snapshot",
    Verb.DELETE_SNAPSHOT: "delete expired safety snapshots",
}
_OPTIONAL_VERBS = (Verb.TERMINATE, Verb.DELETE_SNAPSHOT)
_SEE_DOCS = "See docs/access.md."
_DIAGNOSE_PURPOSE = "diagnose volumes"


def doctor(session: Session) -> Exit:
    checks: list[Check] = []
    try:
        for check in _check_cluster(session):
            checks.append(check)
    except CALL_ERRORS as error:
        checks.append(
            Check("cluster", error.message, error.hint, Exit.COULD_NOT_READ, _DIAGNOSE_PURPOSE)
        )
    checks.append(_check_audit_log(session))
    terminal, settings = session.terminal, dict(effective_settings(session.settings))
    if terminal.output == "json":
        terminal.print_json(
            {
                "schema": SCHEMA,
                "verdict": readiness(checks),
                "checks": [_check_document(each) for each in checks],
                "settings": [{"name": name, **each._asdict()} for name, each in settings.items()],
                "error": None,
            }
        )
    else:
        context = session.connections.context_if_connected
        terminal.show(doctor_lines(checks, settings, context, terminal.details))
    return max(each.exit for each in checks)


def _check_document(check: Check) -> dict[str, Any]:
    return {
        "name": check.name,
        "detail": check.detail,
        "fix": check.fix,
        "exit": check.exit,
        "ok": check.exit is Exit.OK,
        "prevents": check.prevents,
    }


def _check_cluster(session: Session) -> Iterator[Check]:
    client = session.connections.client
    version = client.read("/version", Json).get("gitVersion", "unknown")
    yield Check("cluster", f"{client.context} is reachable, and runs Kubernetes {version}")
    yield from _check_cluster_rights(session, client)
    try:
        survey = session.gatherer.gather(session.request(Target()))
    except KubeError as error:
        if error.status != 403:
            raise
        detail = "the cloud was not checked, because the nodes and volumes cannot be listed"
        yield Check(
            "cloud", detail, "Grant the missing Kubernetes rights first.", Exit.COULD_NOT_READ
        )
        return
    yield _check_nodes(survey)
    if not (survey.cloud_views or survey.gaps):
        detail = "no cloud was checked, because no node or PV is on AWS or Azure"
        yield Check("cloud", detail, was_tested=False)
    for cloud, dialect in DIALECTS.items():
        if cloud in survey.cloud_views or any(gap.source == cloud for gap in survey.gaps):
            yield _check_driver(survey, dialect)
            try:
                yield from _check_cloud(session, survey, dialect)
            except CALL_ERRORS as error:
                yield Check(
                    f"{cloud} identity",
                    error.message,
                    error.hint,
                    Exit.COULD_NOT_READ,
                    f"check or repair disks on {cloud}",
                )


def _check_cluster_rights(session: Session, client: Client) -> Iterator[Check]:
    user, namespace = client.user(), session.settings.lock_namespace
    repair_use = RightUsage("repair", "repair a stuck volume")
    lock_use = RightUsage("repair", "take the lock that every change needs")
    needed_rights = [
        *(
            (right, RightUsage("read", _DIAGNOSE_PURPOSE), Exit.COULD_NOT_READ)
            for right in rights.READ_RIGHTS
        ),
        *((right, repair_use, Exit.REFUSED) for right in rights.REPAIR_RIGHTS),
        *((right, lock_use, Exit.REFUSED) for right in rights.lock_rights_in(namespace)),
        *((right, use, Exit.OK) for right, use in rights.OPTIONAL_RIGHTS.items()),
    ]
    if session.settings.config.effective_settings.get("audit-to-cluster", (False,))[0]:
        record_use = RightUsage("record", "copy audit records to the cluster")
        needed_rights += (
            (right, record_use, Exit.OK) for right in rights.audit_rights_in(namespace)
        )
    answers = session.connections.calls.run_concurrently(
        [partial(client.is_allowed, *right) for right, _, _ in needed_rights]
    )
    for (right, use, exit), allowed in zip(needed_rights, answers, strict=True):
        if allowed:
            yield Check("right", f"{user} may {right}")
        else:
            yield Check(
                "optional" if exit is Exit.OK else "right",
                f"{user} may not {right}",
                f"Bind the role volmedic-{use.role} to {user} (see docs/access.md).",
                exit,
                use.purpose,
                str(right),
            )


def _check_nodes(survey: Survey) -> Check:
    if "nodes" not in survey.cluster.covered:
        return Check(
            "nodes",
            "the nodes could not be listed",
            _SEE_DOCS,
            Exit.COULD_NOT_READ,
            _DIAGNOSE_PURPOSE,
        )
    nodes = survey.cluster.nodes
    kubelets = sorted({node.status.node_info.kubelet_version for node in nodes})
    return Check(
        "nodes",
        f"{count(len(nodes), 'node')}, with kubelet version {join_names(kubelets) or 'unknown'}",
    )


def _check_driver(survey: Survey, dialect: Dialect) -> Check:
    nodes = [n for n in survey.cluster.csinodes if any(map(n.driver, dialect.drivers))]
    pods = drivers.controller_pods(survey, dialect)
    ready = [pod for pod in pods if pod.ready]
    detail = f"{dialect.drivers[0]} is registered on {count(len(nodes), 'node')}"
    if pods:
        detail += f", and {len(ready)} of its {len(pods)} visible controller pods are Ready"
    else:
        detail += ". Its controller was not checked, because no controller pod is visible"
    is_driver_needed = any(
        chain.dialect is dialect and not chain.in_tree for chain in survey.scope.chains
    )
    if (pods and not ready) or (
        is_driver_needed and not nodes and "csinodes" in survey.cluster.covered
    ):
        return Check(
            "driver",
            detail,
            "Get the CSI driver's pods running.",
            Exit.FINDINGS,
            "get a freed disk attached again",
        )
    return Check("driver", detail)


def _check_cloud(session: Session, survey: Survey, dialect: Dialect) -> Iterator[Check]:
    cloud, view = dialect.name, survey.cloud_views.get(dialect.name)
    for gap in survey.gaps:
        if gap.source == cloud:
            yield Check(
                f"{cloud} account",
                gap.reason,
                _SEE_DOCS,
                Exit.COULD_NOT_READ,
                f"check or repair every disk on {cloud}",
            )
    if view is None or not view.account_is_confirmed:
        return
    provider = session.connections.provider(cloud)
    yield Check(f"{cloud} identity", provider.identity())
    yield Check(
        f"{cloud} account", f"{view.account} {view.region} contains this cluster, and can be read"
    )
    subjects = _test_subjects(survey, view)
    if not subjects:
        yield Check(
            "right",
            f"the rights to repair on {cloud} were not tested, because there is no disk to test "
            "them on",
            was_tested=False,
        )
    for region, (vm, disk) in subjects.items():
        location = cloud if len(subjects) == 1 else f"{cloud} in {region}"
        managing_service = view.vms[vm].managing_service
        if managing_service:
            yield Check(
                "right",
                f"{managing_service} manages the VMs on {location}",
                prevents="stop these VMs, whatever its role",
            )
        for change in _changes_to_test(dialect, view, vm, disk):
            if not (managing_service and change.vm):
                yield _check_cloud_right(provider, replace(change, region=region), location)


def _test_subjects(survey: Survey, view: CloudView) -> dict[str, tuple[Ref, Ref]]:
    """Picks a VM and a disk in each region on which to test the rights.

    A role may apply only in some regions.
    """
    known_vms = [vm for vm in survey.inventory.vm_by_node.values() if vm in view.vms]
    vms: dict[str, Ref] = {}
    for vm in sorted(known_vms, key=lambda each: bool(view.vms[each].managing_service)):
        vms.setdefault(view.region_of(vm), vm)
    subjects: dict[str, tuple[Ref, Ref]] = {}
    for chain in survey.scope.chains:
        region = view.region_of(chain.disk)
        if chain.disk in view.disks and region in vms:
            subjects.setdefault(region, (vms[region], chain.disk))
    return subjects


def _changes_to_test(dialect: Dialect, view: CloudView, vm: Ref, disk: Ref) -> list[CloudChange]:
    settings = view.disks[disk].settings
    snapshot = placeholder_snapshot(disk)
    # A role may allow a new snapshot or disk only if the request has the cluster's tags.
    tags = {
        name: value for name, value in view.disks[disk].tags.items() if dialect.is_cluster_tag(name)
    }
    tags[RUN_TAG] = "doctor"
    vm_verbs = [Verb.DETACH, Verb.STOP, Verb.START]
    if dialect.has_unstoppable_vms:
        vm_verbs.append(Verb.TERMINATE)
    return [
        *(CloudChange(verb, vm, (disk,)) for verb in vm_verbs),
        *(
            CloudChange(verb, disks=(disk,), name="doctor", tags=tags, settings=settings)
            for verb in (Verb.SNAPSHOT, Verb.DELETE)
        ),
        CloudChange(Verb.RESTORE, snapshot=snapshot, name="doctor", tags=tags, settings=settings),
        CloudChange(Verb.DELETE_SNAPSHOT, snapshot=snapshot),
    ]


def _check_cloud_right(provider: Provider, change: CloudChange, location: str) -> Check:
    action = f"{_PURPOSES[change.verb]} on {location}"
    try:
        missing = provider.missing_rights(change)
    except CALL_ERRORS as error:
        return Check(
            "right", f"the right to {action} was not tested: {error.message}", was_tested=False
        )
    if not missing:
        return Check("right", f"may {action}")
    role = rights.job_that_grants(change.verb)
    scope = DIALECTS[change.subject.cloud].example_role_scope
    return Check(
        "right",
        f"may not {action}",
        f"Grant {join_names(missing)}, as the role volmedic-{role} does {scope}.",
        Exit.OK if change.verb in _OPTIONAL_VERBS else Exit.REFUSED,
        f"{_PURPOSES[change.verb]} on {location}",
        join_names(missing),
    )


def _check_audit_log(session: Session) -> Check:
    path = log_path(session.settings.audit_log)
    nearest_existing_path = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not os.access(nearest_existing_path, os.W_OK) or nearest_existing_path.is_dir() == (
        nearest_existing_path == path
    ):
        return Check(
            "audit log",
            f"{path} cannot be written",
            "Pass --audit-log FILE.",
            Exit.REFUSED,
            "change anything",
        )
    if path.exists() and (verdict := verify(path)).broken_at:
        detail = f"line {verdict.broken_at} of {path} {verdict.reason}"
        return Check(
            "audit log",
            detail,
            "Keep this log as evidence, and start a new one.",
            Exit.FINDINGS,
            "show that the earlier records are unchanged",
        )
    if path.exists():
        return Check("audit log", f"{path} can be written, and its hash chain is intact")
    return Check("audit log", f"{path} can be written")


_SECRET_SETTINGS = ("notify",)
_HIDDEN_FIELDS = ("config", "words", "writes", "yes", "allow")
_OTHER_SETTINGS = (
    "require-marks",
    "hands-off (configured)",
    "forbid (configured)",
    "output",
    "verbose",
    "details",
)
_DEFAULT_CONFIG_SOURCE = Setting(None, "the default path")
_DEFAULTS_BY_CLOUD = {"stuck-after": "2m; on Azure 5m", "grace": "1m; on Azure 4m"}


def effective_settings(settings: Settings) -> Iterator[tuple[str, Setting]]:
    config, built_in = settings.config, Settings()
    if config.path:
        yield (
            "config",
            Setting(
                str(config.path),
                config.effective_settings.get("config", _DEFAULT_CONFIG_SOURCE).source,
            ),
        )
    defaults = {f.name.replace("_", "-"): getattr(built_in, f.name) for f in fields(Settings)}
    defaults |= _DEFAULTS_BY_CLOUD | {"audit-log": log_path(None)} | dict.fromkeys(_OTHER_SETTINGS)
    for name, default in defaults.items():
        value, source = config.effective_settings.get(name, Setting(default, "the default"))
        if name not in _HIDDEN_FIELDS and (default or name in config.effective_settings):
            yield (
                name,
                Setting("(a secret)" if name in _SECRET_SETTINGS else _format_value(value), source),
            )
    tables = {"notes": config.notes, "symptoms": config.symptoms, "prices": config.prices}
    for name, table in tables.items():
        if table:
            yield name, Setting(str(len(table)), str(config.path))


def _format_value(value: Any) -> str:
    if isinstance(value, timedelta):
        return format_duration(value)
    if isinstance(value, list):
        return ", ".join(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
