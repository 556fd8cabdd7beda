"""When each storage gate exists. A controller manager refuses to start on any other."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

Gates = Mapping[str, bool | None]  # None is a value that is no boolean


class Version(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


def version_in(text: str) -> Version | None:
    """From a version, a URL with one, or an image's tag."""
    found = re.search(r"(?:^|[:/-])v?(1)\.(\d+)(?:$|[.+_/-])", text.split("@")[0].strip())
    return Version(int(found[1]), int(found[2])) if found else None


@dataclass(frozen=True)
class Lifetime:
    """In minor versions of Kubernetes 1."""

    first: int
    gone: int
    default_on: int = 999
    locked_on: int = 999
    other_name: str | None = None  # what does the same job before or after


def _of_a_cloud(suffix: str, first: int) -> dict[str, Lifetime]:
    complete, unregister = f"CSIMigration{suffix}Complete", f"InTreePlugin{suffix}Unregister"
    return {
        f"CSIMigration{suffix}": Lifetime(first, 27, default_on=23, locked_on=25),
        complete: Lifetime(17, 21, other_name=unregister),
        unregister: Lifetime(21, 31, other_name=complete),
    }


LIFETIMES = {
    "CSIMigration": Lifetime(14, 27, default_on=17, locked_on=25),
    **_of_a_cloud("AWS", 14),
    **_of_a_cloud("AzureDisk", 15),
    "NodeOutOfServiceVolumeDetach": Lifetime(24, 32, default_on=26, locked_on=28),
}


def exists(name: str, version: Version) -> bool:
    return LIFETIMES[name].first <= version.minor < LIFETIMES[name].gone


def is_on(name: str, gates: Gates, version: Version) -> bool:
    life = LIFETIMES[name]
    if version.minor >= life.locked_on:
        return True
    given = gates.get(name) if exists(name, version) else None
    return version.minor >= life.default_on if given is None else given


def rejection(name: str, value: bool | None, version: Version) -> str | None:
    """Why this version would not start with the gate, as far as the table knows."""
    life = LIFETIMES.get(name)
    if value is None:
        return f"{name} is set to neither true nor false"
    if life is None:
        return None
    if exists(name, version):
        locked = version.minor >= life.locked_on and not value
        return f"{name} is locked to true since 1.{life.locked_on}" if locked else None
    lived = f"{name} exists only in 1.{life.first} to 1.{life.gone - 1}"
    if life.other_name and exists(life.other_name, version):
        return f"{lived}; in {version} the gate is {life.other_name}"
    return f"{lived}; {version} " + (
        "needs no gate for it" if version.minor >= life.gone else "lacks it"
    )


def in_tree_off_gate(suffix: str, version: Version) -> str | None:
    """This version's name for the gate that removes a cloud's in-tree plugin."""
    names = (f"CSIMigration{suffix}Complete", f"InTreePlugin{suffix}Unregister")
    return next((name for name in names if exists(name, version)), None)


def migrates(suffix: str, gates: Gates, version: Version) -> bool:
    return all(is_on(name, gates, version) for name in ("CSIMigration", f"CSIMigration{suffix}"))


def drops_in_tree(suffix: str, gates: Gates, version: Version) -> bool:
    name = in_tree_off_gate(suffix, version)
    return name is not None and is_on(name, gates, version)
