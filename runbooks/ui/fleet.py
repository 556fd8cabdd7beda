"""Renders the results of --contexts in each output format."""

from collections.abc import Iterator, Sequence

from playbooks.core.wording.text import count, shell_join, with_options
from runbooks import SCHEMA
from runbooks.engine.reporting.fleet_report import ClusterResult, unused_items_of
from runbooks.ui import markdown, unused
from runbooks.ui.audit_text import run_list_entry
from runbooks.ui.terminal import Line, Terminal, command_line

_STYLE_BY_STATUS = {"CRITICAL": "bold red", "OK": "green"}
_STATUS_WIDTH = 12


def progress_text(result: ClusterResult, number: int, total: int) -> str:
    return f"[{number}/{total}] {result.context}: {_status(result)}"


def show(results: Sequence[ClusterResult], words: Sequence[str], terminal: Terminal) -> None:
    if terminal.output == "json":
        clusters = [{"context": e.context, "exit": e.exit, "report": e.report} for e in results]
        terminal.print_json({"schema": SCHEMA, "clusters": clusters})
    elif terminal.output == "csv":
        terminal.print_verbatim(unused.spreadsheet_of(unused_items_of(results)))
        terminal.show_on_stderr(*_lines([each for each in results if each.exit], False))
    elif terminal.output == "markdown":
        cells = [(each.context, _status(each), " ".join(_sentences(each))) for each in results]
        table = markdown.table([("Cluster", "Status", "Summary"), *cells])
        terminal.print_verbatim(
            "\n".join([f"**{markdown.escape(_verdict(results))}**", "", *table])
        )
    else:
        terminal.show(_lines(results, terminal.details))
        terminal.show([Line(), Line(_verdict(results), style="bold")])
        if results[0].exit or results[0].report.get("unused"):
            next_words = with_options(words, "--context", results[0].context)
            terminal.show([command_line(f"Next: {shell_join('volmedic', *next_words)}", 0)])


def _lines(results: Sequence[ClusterResult], details: bool) -> Iterator[Line]:
    for result in results:
        status, (summary, *others) = _status(result), _sentences(result)
        style = _STYLE_BY_STATUS.get(status, "bold yellow")
        yield Line(f"{result.context}: {summary}", f"{status:<{_STATUS_WIDTH}}", "", style)
        if others and not details:
            others = [f"And {len(others)} more. Add --details to see them."]
        yield from (Line(each, " " * _STATUS_WIDTH) for each in others)
        for run in result.report.get("runs", ()):
            yield from run_list_entry(run)


def _status(result: ClusterResult) -> str:
    if result.count_of("critical"):
        return "CRITICAL"
    if result.was_not_read:
        return "NOT CHECKED"
    return "WARNING" if result.exit or result.count_of("warning") else "OK"


def _sentences(result: ClusterResult) -> list[str]:
    """Returns what is wrong in the cluster, with the most important sentence first."""
    report = result.report
    if error := report.get("error"):
        return [f"{error['message'].rstrip('.')}. {error['hint'] or ''}".rstrip()]
    sentences = [f"{each['summary'].rstrip('.')}." for each in report.get("incidents", ())]
    if "unused" in report:
        items, cost = count(len(report["unused"]), "unused item"), report["total_monthly_cost"]
        sentences.append(f"{items}, {report['total_gib']:,} GiB, about ${cost:,.2f} a month.")
    if "runs" in report:
        sentences.append(f"{count(len(report['runs']), 'run')}.")
    sentences += (f"Not checked: {each['reason']}" for each in report.get("unchecked", ()))
    if result.failed_checks:
        sentences += (report["verdict"], *(f"{each['detail']}." for each in result.failed_checks))
    return sentences or [report["verdict"]]


def _verdict(results: Sequence[ClusterResult]) -> str:
    statuses = [_status(each) for each in results]
    counts = ", ".join(f"{statuses.count(each)} {each}" for each in dict.fromkeys(statuses))
    text = f"{count(len(results), 'cluster')}: {counts}."
    if costs := [each["monthly_cost"] or 0 for each in unused_items_of(results)]:
        text += f" Their unused items cost about ${sum(costs):,.2f} a month."
    return text
