"""Targets and permissions, as people type them."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from cloud.dialects import parse_disk
from playbooks.policy import Permission
from playbooks.target import Kind, Target
from runbooks.errors import Exit, Problem

SPELLINGS = {
    spelling: kind
    for kind, names in {
        Kind.CLAIM: ("pvc", "persistentvolumeclaim"),
        Kind.PV: ("pv", "persistentvolume"),
        Kind.POD: ("pod", "po"),
        Kind.NODE: ("node", "no"),
    }.items()
    for name in names
    for spelling in (name, f"{name}s")
}
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", re.IGNORECASE)
_FORMS = "A target is pvc NAME, pv NAME, pod NAME, node NAME, or an EBS or Azure disk id."


def parse_target(words: Sequence[str], namespace: str | None) -> Target:
    """A claim or pod with no namespace is left for the context to complete."""
    if namespace and not _NAME.fullmatch(namespace):
        raise Problem(f"{namespace!r} is not a namespace's name", "Check -n.", Exit.USAGE)
    if not words:
        return Target(Kind.NAMESPACE, "", namespace) if namespace else Target()
    if len(words) == 1 and (disk := parse_disk(words[0])):
        return Target(Kind.DISK, disk.id)
    if words[0].lower().startswith("https://"):
        raise Problem("an unmanaged VHD is not supported", "Convert it to a managed disk.")
    parts = "/".join(words).split("/")
    kind = SPELLINGS.get(parts[0].lower())
    namespaced = kind in (Kind.CLAIM, Kind.POD)
    if namespaced and len(parts) == 3 and len(words) == 2 and "/" not in words[0]:
        namespace = parts.pop(1)  # namespace/name, as reports print it
    if kind is None or len(parts) != 2 or not _NAME.fullmatch(parts[1]):
        raise Problem(f"{' '.join(words)!r} is not a target", _FORMS, Exit.USAGE)
    return Target(kind, parts[1], (namespace or "") if namespaced else "")


def one_of(what: str, word: str, known: Collection[str]) -> str:
    if word in known:
        return word
    near = get_close_matches(word, known, 1)
    hint = f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(known)}"
    raise Problem(f"there is no {what} {word!r}", hint, Exit.USAGE)


def parse_permissions(given: Sequence[str] | None) -> tuple[Permission, ...]:
    words = (word.strip() for each in given or () for word in each.split(","))
    known = [each.value for each in Permission]
    return tuple(Permission(one_of("permission", word, known)) for word in words if word)
