"""`volmedic doctor`: each thing that a repair depends on, and what to do where it is missing."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial

from cloud.dialects import DIALECTS
from cloud.model import Ref, Snapshot, SnapshotState
from cloud.protocol import Change, Dialect, Json, Verb
from cloud.snapshot_tags import RUN_TAG
from k8s.client import Client
from playbooks import drivers
from playbooks.survey import Survey
from playbooks.target import Target
from playbooks.text import count, listing
from runbooks import SCHEMA, rights
from runbooks.audit import log_path, verify
from runbooks.calls import CALL_ERRORS
from runbooks.errors import Exit
from runbooks.session import Session
from runbooks.terminal import Line

_LOOKS = {Exit.OK: ("ok", "green"), Exit.REFUSED: ("MISSING", "bold yellow")}


@dataclass(frozen=True)
class Check:
    name: str
    detail: str
    fix: str | None = None
    exit: Exit = Exit.OK


def doctor(session: Session) -> Exit:
    checks: list[Check] = []
    try:
        for check in _cluster(session):
            checks.append(check)
    except CALL_ERRORS as error:
        checks.append(Check("cluster", error.message, error.hint, Exit.COULD_NOT_LOOK))
    checks.append(_audit_log(session))
    terminal = session.terminal
    if terminal.output == "json":
        listed = [asdict(each) | {"ok": each.exit is Exit.OK} for each in checks]
        terminal.document({"schema": SCHEMA, "checks": listed, "error": None})
    else:
        for each in checks:
            word, style = _LOOKS.get(each.exit, ("FAILED", "bold red"))
            fix = f" Fix: {each.fix}" if each.fix else ""
            terminal.show([Line(f"{each.name}: {each.detail}.{fix}", f"{word:<8}", "", style)])
    return max(each.exit for each in checks)


def _cluster(session: Session) -> Iterator[Check]:
    client = session.connections.client
    version = client.read("/version", Json).get("gitVersion", "unknown")
    yield Check("cluster", f"{client.context} answers, with Kubernetes {version}")
    yield from _cluster_rights(session, client)
    survey = session.gatherer(Target()).first()
    kubelets = sorted({node.status.node_info.kubelet_version for node in survey.cluster.nodes})
    yield Check(
        "nodes", f"{len(survey.cluster.nodes)}, with kubelets {listing(kubelets) or 'unknown'}"
    )
    for cloud, dialect in DIALECTS.items():
        if cloud in survey.views or any(gap.source == cloud for gap in survey.gaps):
            yield _driver(survey, dialect)
            try:
                yield from _cloud(session, survey, dialect)
            except CALL_ERRORS as error:
                yield Check(f"{cloud} identity", error.message, error.hint, Exit.COULD_NOT_LOOK)


def _cluster_rights(session: Session, client: Client) -> Iterator[Check]:
    user = client.user()
    needed = [(right, "read", Exit.COULD_NOT_LOOK) for right in rights.TO_READ]
    repairs = (*rights.TO_REPAIR, *rights.to_lock(session.write.lock_namespace))
    needed += [(right, "repair", Exit.REFUSED) for right in repairs]
    answers = session.connections.calls.each(
        [partial(client.may, *right) for right, _, _ in needed]
    )
    for (right, role, exit), allowed in zip(needed, answers, strict=True):
        if allowed:
            yield Check("right", f"{user} may {right}")
        else:
            yield Check(
                "right",
                f"{user} may not {right}",
                f"bind the role volmedic-{role} (docs/access.md).",
                exit,
            )


def _driver(survey: Survey, dialect: Dialect) -> Check:
    nodes = [n for n in survey.cluster.csinodes if any(map(n.driver, dialect.drivers))]
    pods = drivers.controllers(survey, dialect)
    ready = [pod for pod in pods if pod.ready]
    detail = f"{dialect.drivers[0]} is on {count(len(nodes), 'node')}"
    detail += f", with {len(ready)} of {len(pods)} visible controllers Ready"
    needed = any(chain.dialect is dialect and not chain.in_tree for chain in survey.chains)
    if (pods and not ready) or (needed and not nodes and "csinodes" in survey.cluster.covered):
        return Check("driver", detail, "get its pods running.", Exit.FINDINGS)
    return Check("driver", detail)


def _cloud(session: Session, survey: Survey, dialect: Dialect) -> Iterator[Check]:
    cloud = dialect.name
    if gaps := [gap.reason.rstrip(".") for gap in survey.gaps if gap.source == cloud]:
        yield Check(f"{cloud} account", gaps[0], "see docs/access.md.", Exit.COULD_NOT_LOOK)
        return
    provider, view = session.connections.provider(cloud), survey.views[cloud]
    yield Check(f"{cloud} identity", provider.identity())
    yield Check(
        f"{cloud} account", f"{view.account} {view.region} is the cluster's, and can be read"
    )
    vm = next((each for each in survey.inventory.vm_of.values() if each in view.vms), None)
    disk = next((each.disk for each in survey.chains if each.disk in view.disks), None)
    if not (vm and disk):
        yield Check(
            "right", f"{cloud} write rights are not tested: there is no disk to test them on"
        )
        return
    for change in _trials(survey, vm, disk):
        try:
            lacking = provider.missing_rights(change)
        except CALL_ERRORS as error:
            yield Check("right", f"{change.verb} on {cloud} is not tested: {error.message}")
            continue
        if lacking:
            yield Check(
                "right",
                f"may not {change.verb} on {cloud}",
                f"grant {listing(lacking)}.",
                Exit.REFUSED,
            )
        else:
            yield Check("right", f"may {change.verb} on {cloud}")


def _trials(survey: Survey, vm: Ref, disk: Ref) -> list[Change]:
    settings = survey.view(disk).disks[disk].settings
    any_snapshot = Snapshot(
        id="snap-00000000", disk=disk, state=SnapshotState.COMPLETE, created=None, tags={}
    )
    tags = {RUN_TAG: "doctor"}
    return [
        *(Change(verb, vm, (disk,)) for verb in (Verb.DETACH, Verb.STOP, Verb.START)),
        *(
            Change(verb, disks=(disk,), name="doctor", tags=tags)
            for verb in (Verb.SNAPSHOT, Verb.DELETE)
        ),
        Change(Verb.RESTORE, snapshot=any_snapshot, name="doctor", tags=tags, settings=settings),
    ]


def _audit_log(session: Session) -> Check:
    path = log_path(session.write.audit_log)
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if not os.access(nearest, os.W_OK) or nearest.is_dir() == (nearest == path):
        return Check(
            "audit log", f"{path} cannot be written", "pass --audit-log FILE.", Exit.REFUSED
        )
    if path.exists() and (verdict := verify(path)).broken_at:
        detail = f"line {verdict.broken_at} of {path} {verdict.reason}"
        return Check(
            "audit log", detail, "keep it as evidence, and start a new one.", Exit.FINDINGS
        )
    return Check(
        "audit log", f"{path} can be written" + ", and its chain is intact" * path.exists()
    )
