"""The commands that work on volumes."""

from typing import Annotated

import typer

from runbooks.cli.audit import RunId
from runbooks.cli.options import Connect, Diagnose, Files, Fix, Write
from runbooks.terminal import Terminal

TargetWords = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[TARGET]",
        help="pvc NAME, pv NAME, pod NAME, node NAME, or a disk id. None: the whole cluster.",
        show_default=False,
    ),
]


def diagnose(
    checks: Diagnose, files: Files, connect: Connect, terminal: Terminal, target: TargetWords = None
) -> int:
    """Find out why a pod cannot get its disk. Changes nothing."""
    from runbooks import flows
    from runbooks.cli.parsing import parse_target
    from runbooks.session import Session

    chosen = parse_target(target or (), connect.namespace)
    return Session(terminal, connect, checks, files=files).carry_out(
        lambda run: flows.diagnose(run, chosen)
    )


def fix(
    write: Write,
    limits: Fix,
    checks: Diagnose,
    files: Files,
    connect: Connect,
    terminal: Terminal,
    target: TargetWords = None,
) -> int:
    """Diagnose, show the plan, ask, act, and diagnose again."""
    from runbooks import flows
    from runbooks.cli.parsing import parse_target
    from runbooks.session import Session

    chosen = parse_target(target or (), connect.namespace)
    session = Session(terminal, connect, checks, write, limits, files)
    return session.carry_out(lambda run: flows.fix(run, chosen))


def undo(run: RunId, write: Write, connect: Connect, terminal: Terminal) -> int:
    """Reverse what can be reversed of a run, and say what cannot."""
    from runbooks.session import Session
    from runbooks.undo import undo as reverse

    return Session(terminal, connect, write=write).carry_out(lambda session: reverse(session, run))
