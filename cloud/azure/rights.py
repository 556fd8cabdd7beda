"""The actions that each change needs. Azure has no dry run, so the caller's are compared."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from cloud.azure import ids
from cloud.protocol import Change, Json, Verb

_ON_THE_VM = {Verb.STOP: "powerOff/action", Verb.START: "start/action"}
_ON_THE_GROUP = {
    Verb.SNAPSHOT: ("snapshots/write", "disks/beginGetAccess/action"),
    Verb.TAG_SNAPSHOT: ("snapshots/write",),
    Verb.DELETE: ("disks/delete",),
    Verb.RESTORE: ("disks/write", "snapshots/read"),
}


def needed(change: Change) -> tuple[str, list[str]]:
    """The scope, and the actions there."""
    if change.vm:
        scope, uniform = change.vm.id, ids.address(change.vm.id).instance
        kind = "virtualMachineScaleSets/virtualMachines" if uniform else "virtualMachines"
        actions: Iterable[str] = [f"{kind}/{_ON_THE_VM.get(change.verb, 'write')}"]
    else:
        disk = change.disks[0] if change.disks else change.the_snapshot.disk
        scope, actions = ids.address(disk.id).group_id, _ON_THE_GROUP[change.verb]
    return scope, [f"Microsoft.Compute/{action}" for action in actions]


def allows(permissions: Iterable[Json], action: str) -> bool:
    def covered(patterns: Iterable[str]) -> bool:
        return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)

    return any(
        covered(each.get("actions", ())) and not covered(each.get("notActions", ()))
        for each in permissions
    )
