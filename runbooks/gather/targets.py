"""Checks that a target exists, and that its disk is one that volmedic knows."""

from collections.abc import Iterable
from difflib import get_close_matches

from cloud.dialects import dialect_for
from k8s.model import PersistentVolume
from playbooks.inventory import disk_of
from playbooks.ownership import Kin, kinship
from playbooks.survey import Survey
from playbooks.target import RESOURCE_OF, Kind
from playbooks.text import count, listing, shell
from runbooks.errors import Problem


def check_target(survey: Survey) -> None:
    target = survey.target
    if (disk := survey.target_disk) and survey.is_gone(disk) and not survey.chains:
        raise Problem(f"{disk.id} does not exist, and nothing here names it", "Check the id.")
    spare = survey.disk(disk) if disk and survey.knows_use and not survey.chains else None
    if spare and (found := kinship(survey, spare)).kin is Kin.NEITHER:
        raise Problem(
            f"nothing here names {spare.ref.name}, and it is no duplicate or orphan: {found.why}",
            "volmedic leaves such a disk alone. Check the id and --context.",
        )
    if RESOURCE_OF.get(target.kind) not in survey.cluster.covered:
        return
    known = _names(survey)
    if target.key not in known:
        raise Problem(f"there is no {target}", _suggestion(survey, known))
    unsupported = _unsupported(survey)
    if unsupported and target.kind is not Kind.NODE and not survey.chains:
        raise Problem(
            f"{target} is not supported: {_why(unsupported[0])}",
            "volmedic handles EBS volumes and Azure managed disks.",
        )


def scope_notes(survey: Survey) -> list[str]:
    reasons = [_why(pv) for pv in _unsupported(survey)]
    notes = [
        f"Not supported, so not looked at: {count(reasons.count(reason), 'PV')} ({reason})."
        for reason in dict.fromkeys(reasons)
    ]
    if survey.knows_use and not (survey.chains or survey.claims or survey.target_disk):
        notes.append(f"No EBS or Azure disk belongs to {survey.target}.")
    return notes


def _names(survey: Survey) -> set[str]:
    inventory = survey.inventory
    attachments = inventory.attachments.values()
    match survey.target.kind:
        case Kind.CLAIM:
            return set(inventory.claims)
        case Kind.POD:
            return set(inventory.pods)
        case Kind.PV:
            return {*inventory.pvs, *(each.pv for each in attachments)}
    # A deleted node is still a target while something names it.
    return {
        *inventory.nodes,
        *(e.node for e in attachments),
        *(p.node for p in inventory.pods.values()),
    }


def _suggestion(survey: Survey, known: Iterable[str]) -> str:
    target = survey.target
    by_name: dict[str, list[str]] = {}
    for key in sorted(filter(None, known)):
        namespace, _, name = key.rpartition("/")
        by_name.setdefault(name, []).append(namespace)
    near = [target.name] if target.name in by_name else get_close_matches(target.name, by_name)
    options = [
        shell(target.kind.value, name, *(["-n", namespace] if namespace else []))
        for name in near
        for namespace in by_name[name]
    ]
    if options:
        return f"Did you mean: {listing(options).replace(' and ', ' or ')}"
    everywhere = ["-A"] if target.namespace else []
    return f"List them with: {survey.kubectl('get', target.kind.value, *everywhere)}"


def _unsupported(survey: Survey) -> list[PersistentVolume]:
    pvs, target = survey.inventory.pvs, survey.target
    names = [claim.spec.volume_name for claim in survey.claims]
    names += [target.name] if target.kind is Kind.PV else []
    found = (pvs[name] for name in dict.fromkeys(names) if name in pvs)
    return [pv for pv in found if pv.name not in survey.inventory.by_pv and not disk_of(pv.spec)]


def _why(pv: PersistentVolume) -> str:
    plugin, handle = pv.spec.plugin_and_handle
    if not dialect_for(plugin):
        return f"the driver is {plugin}" if plugin else "it is no cloud disk"
    if handle.lower().startswith(("https://", "http://")):
        return "it is an unmanaged VHD; convert it to a managed disk"
    return f"{plugin} has no disk id like {handle!r}"
