"""`volmedic playbooks` and `volmedic schema`."""

from importlib.resources import files
from typing import Annotated

import typer

from runbooks import SCHEMA
from runbooks.cli.wiring import examples, typer_app, wired
from runbooks.errors import Exit
from runbooks.terminal import Line, Terminal

app = typer_app("The runbooks, readable by a person.", epilog=examples("playbooks list"))


def _paragraphs(name: str) -> list[str]:
    from playbooks.catalogue import PLAYBOOKS
    from runbooks.cli.parsing import one_of

    text = PLAYBOOKS[one_of("playbook", name, PLAYBOOKS)].text
    return [" ".join(each.split()) for each in text.split("\n\n")]


@app.command("list", epilog=examples("playbooks list"))
@wired
def list_playbooks(terminal: Terminal) -> int:
    """Name each playbook, and what it is for."""
    from playbooks.catalogue import PLAYBOOKS

    listed = [{"name": name, "summary": _paragraphs(name)[0]} for name in PLAYBOOKS]
    if terminal.output == "json":
        terminal.document({"schema": SCHEMA, "playbooks": listed, "error": None})
    else:
        terminal.show(Line(each["summary"], f"{each['name']:<20}", "", "bold") for each in listed)
    return Exit.OK


@app.command("show", epilog=examples("playbooks show stuck-disk"))
@wired
def show(name: Annotated[str, typer.Argument(metavar="NAME")], terminal: Terminal) -> int:
    """Print one playbook's runbook."""
    paragraphs = _paragraphs(name)
    if terminal.output == "json":
        terminal.document(
            {"schema": SCHEMA, "name": name, "text": "\n\n".join(paragraphs), "error": None}
        )
        return Exit.OK
    terminal.show([Line(name, style="bold")])
    for each in paragraphs:
        mark, _, rest = each.partition(" ")
        listed = mark == "-" or mark.rstrip(".").isdigit()
        terminal.show([Line(), Line(rest, f"{mark} ") if listed else Line(each)])
    return Exit.OK


def schema(terminal: Terminal) -> int:
    """Print the JSON Schema of the report."""
    terminal.verbatim((files("runbooks") / "data" / "report.schema.json").read_text().rstrip())
    return Exit.OK
