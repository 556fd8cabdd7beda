"""Reports and audit records as Markdown, for job summaries and incident notes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from playbooks.text import plain
from runbooks.audit import Record

# All that Markdown, HTML or a forge's mentions and autolinks could act on.
_ACTIVE = re.compile(r"[\\`*_{}\[\]<>#+!|~&@$=]|:(?=//)|(?<=www)\.|^-|(?<=^\d)[.)]")


def escaped(text: object) -> str:
    return _ACTIVE.sub(r"\\\g<0>", plain(str(text)))


def fenced(lines: Iterable[str], language: str = "sh") -> list[str]:
    body = [plain(line) for line in lines]
    longest = max((len(run) for line in body for run in re.findall("`+", line)), default=0)
    fence = "`" * max(3, longest + 1)
    return [fence + language, *body, fence, ""] if body else []


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    lines = ["| " + " | ".join(escaped(cell or "") for cell in row) + " |" for row in rows]
    return [lines[0], "|" + " --- |" * len(rows[0]), *lines[1:], ""]


def report_page(report: Record, verdict: str | None) -> str:
    """From the report's JSON, so that the two cannot differ."""
    lines = [f"# volmedic: {escaped(report['context'] or 'offline')}", ""]
    error = report["error"]
    headline = " ".join(filter(None, error.values())) if error else verdict
    lines += [f"**{escaped(headline)}**", "", f"Run {escaped(report['run'])}", ""]
    for finding in report["findings"]:
        lines += _finding(finding)
    unchecked = [f"{each['source']}: {each['reason']}" for each in report["unchecked"]]
    for title, items in (("Unchecked", unchecked), ("Notes", report["notes"])):
        lines += [f"## {title}", "", *(f"- {escaped(each)}" for each in items), ""] if items else []
    return "\n".join(lines)


def _finding(finding: Record) -> Iterator[str]:
    state = "resolved" if finding["resolved"] else finding["severity"]
    yield from (f"## {finding['code']} ({state})", "", escaped(finding["summary"]), "")
    yield from table(finding["table"]) if finding["table"] else ()
    yield from (f"- {each['source']}: {escaped(each['fact'])}" for each in finding["evidence"])
    yield ""
    if finding["advice"]:
        text, *commands = finding["advice"].split("\n")
        yield from (escaped(text), "", *fenced(commands))
    if steps := finding["steps"]:
        rows = [(s["description"], ", ".join(s["needs"]), s["status"], s["reason"]) for s in steps]
        yield from table([("Step", "Needs", "Status", "Reason"), *rows])
        yield from fenced(step["command"] for step in steps if step["command"])
        yield from fenced((row for s in steps for row in (s["diff"] or "").splitlines()), "diff")


def run_page(facts: Mapping[str, str], steps: Sequence[Record]) -> str:
    lines = [
        "# volmedic run",
        "",
        *(f"- **{name}**: {escaped(value)}" for name, value in facts.items()),
        "",
    ]
    columns = ("time", "action", "target", "status", "consent", "reason")
    rows = [[step.get(column) for column in columns] for step in steps]
    lines += table([[column.title() for column in columns], *rows]) if rows else []
    lines += fenced(step["command"] for step in steps if step.get("attempt") and step["command"])
    return "\n".join(lines)
