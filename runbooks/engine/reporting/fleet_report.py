"""The results of one command on several clusters."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from runbooks import SCHEMA
from runbooks.errors import Exit, Problem


@dataclass(frozen=True)
class ClusterResult:
    context: str
    exit: int
    report: Mapping[str, Any]  # This is the command's JSON document for this cluster.
    stderr: str = ""

    @classmethod
    def without_report(cls, context: str, reason: str) -> "ClusterResult":
        error = {"message": reason, "hint": None}
        return cls(context, Exit.COULD_NOT_READ, {"schema": SCHEMA, "error": error})

    @property
    def failed_checks(self) -> list[Mapping[str, Any]]:
        """Only `doctor` has checks."""
        return [each for each in self.report.get("checks", ()) if not each["ok"]]

    @property
    def was_not_read(self) -> bool:
        """A higher exit code can hide that something could not be read."""
        exits = (self.exit, *(each["exit"] for each in self.failed_checks))
        return bool(
            self.report.get("error") or self.report.get("unchecked") or Exit.COULD_NOT_READ in exits
        )

    def count_of(self, severity: str) -> int:
        return sum(each["severity"] == severity for each in self.report.get("findings", ()))


def shared_usage_error(results: Sequence[ClusterResult]) -> Problem | None:
    """Returns the error if every cluster rejected the command line for the same reason."""
    error = results[0].report.get("error")
    if error and all(e.exit == Exit.USAGE and e.report.get("error") == error for e in results):
        return Problem(error["message"], error["hint"] or "", Exit.USAGE)
    return None


def unused_items_of(results: Iterable[ClusterResult]) -> list[Mapping[str, Any]]:
    """Lists each item once, although several clusters in one account may report it."""
    items: dict[str, Mapping[str, Any]] = {}
    for item in (item for each in results for item in each.report.get("unused", ())):
        items.setdefault(item["id"], item)
    return list(items.values())


def worst_first(results: Iterable[ClusterResult]) -> list[ClusterResult]:
    """A cluster that could not be read may have any problem, so it precedes mere warnings."""
    return sorted(
        results,
        key=lambda each: (
            -each.count_of("critical"),
            not each.was_not_read,
            -each.exit,
            -each.count_of("warning"),
            -each.report.get("total_monthly_cost", 0),
            each.context,
        ),
    )
