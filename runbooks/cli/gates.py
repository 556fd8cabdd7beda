"""`volmedic gates`."""

from typing import Annotated

import typer

from runbooks.cli.options import Connect, Files, Gate, Write, option
from runbooks.cli.wiring import examples, typer_app, wired
from runbooks.terminal import Terminal

app = typer_app(
    "Show or patch kube-controller-manager feature gates.",
    epilog=examples("gates show", "gates set CSIMigrationAWS=true --ssh cp-1 --ssh cp-2"),
)


@app.command("show", epilog=examples("gates show", "gates show --spec cluster.yaml --offline"))
@wired
def show(files: Files, gate: Gate, connect: Connect, terminal: Terminal) -> int:
    """One table of each controller manager's gates, beside the kubelets'."""
    from runbooks import gates
    from runbooks.session import Session

    return gates.show(Session(terminal, connect, files=files, gate=gate), gate.offline)


@app.command(
    "set", epilog=examples("gates set CSIMigrationAWS=true --ssh cp-1 --spec cluster.yaml")
)
@wired
def set_gates(
    gates: Annotated[list[str], typer.Argument(metavar="NAME=BOOL...")],
    files: Files,
    gate: Gate,
    write: Write,
    connect: Connect,
    terminal: Terminal,
    unlisted_gate: Annotated[
        bool, option("unlisted-gate", "Accept a gate that is not in the table.")
    ] = False,
) -> int:
    """Set gates, after showing the diff: one host at a time, standbys first."""
    from runbooks.gates import change, parse_changes
    from runbooks.session import Session

    changes = parse_changes(gates, setting=True)
    session = Session(terminal, connect, write=write, files=files, gate=gate)
    return session.carry_out(lambda run: change(run, changes, gate.offline, unlisted_gate))


@app.command("unset", epilog=examples("gates unset CSIMigrationAWS --spec cluster.yaml --offline"))
@wired
def unset_gates(
    names: Annotated[list[str], typer.Argument(metavar="NAME...")],
    files: Files,
    gate: Gate,
    write: Write,
    connect: Connect,
    terminal: Terminal,
) -> int:
    """Remove gates, in the same way."""
    from runbooks.gates import change, parse_changes
    from runbooks.session import Session

    changes = parse_changes(names, setting=False)
    session = Session(terminal, connect, write=write, files=files, gate=gate)
    return session.carry_out(lambda run: change(run, changes, gate.offline, unlisted=True))
