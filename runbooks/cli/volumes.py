"""The commands that read or change volumes."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from runbooks.cli.audit import RunId
from runbooks.cli.completion import complete_target
from runbooks.cli.options import Connect, Diagnose, Files, Fix, Lock, Log, Write, option
from runbooks.terminal import Terminal

TargetWords = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[TARGET]",
        help="pvc NAME, pv NAME, pod NAME, node NAME, or a disk id. None: the whole cluster.",
        show_default=False,
        autocompletion=complete_target,
    ),
]


def diagnose(
    checks: Diagnose,
    files: Files,
    connect: Connect,
    terminal: Terminal,
    target: TargetWords = None,
    saved: Annotated[
        list[str] | None,
        option("from", "A capture or a dump, or - for stdin; repeatable.", metavar="FILE"),
    ] = None,
) -> int:
    """Find out why a pod cannot get its disk. Changes nothing."""
    from runbooks import flows
    from runbooks.session import Session

    session = Session(terminal, connect, checks, files=files)
    chosen = session.target(target)
    if saved:
        return session.carry_out(partial(flows.diagnose_from, target=chosen, names=saved))
    return session.carry_out(partial(flows.diagnose, target=chosen))


def fix(
    write: Write,
    limits: Fix,
    checks: Diagnose,
    files: Files,
    connect: Connect,
    terminal: Terminal,
    target: TargetWords = None,
    save_plan: Annotated[
        str | None, option("save-plan", "Write the plan for `apply`, and stop.", metavar="FILE")
    ] = None,
) -> int:
    """Diagnose, show the plan, ask, act, and diagnose again."""
    from runbooks import flows
    from runbooks.session import Session

    write = replace(write, dry_run=write.dry_run or bool(save_plan))
    session = Session(terminal, connect, checks, write, limits, files)
    return session.carry_out(partial(flows.fix, target=session.target(target), save_plan=save_plan))


def apply(
    plan: Annotated[str, typer.Argument(metavar="PLAN")],
    write: Write,
    limits: Fix,
    connect: Connect,
    terminal: Terminal,
) -> int:
    """Run a saved plan, if what it rests on still holds."""
    from runbooks import plans
    from runbooks.session import Session

    return Session(terminal, connect, write=write, limits=limits).carry_out(
        partial(plans.apply, name=plan)
    )


def undo(run: RunId, write: Write, connect: Connect, terminal: Terminal) -> int:
    """Reverse what can be reversed of a run, and say what cannot."""
    from runbooks.session import Session
    from runbooks.undo import undo as reverse

    return Session(terminal, connect, write=write).carry_out(partial(reverse, run=run))


def capture(
    to: Annotated[
        str, option("to", "Where to save it; .gz packs it, - is stdout.", metavar="FILE")
    ],
    connect: Connect,
    terminal: Terminal,
    target: TargetWords = None,
) -> int:
    """Save what a diagnosis reads. It holds no secret; `diagnose --from` opens it."""
    from runbooks import flows
    from runbooks.session import Session

    session = Session(terminal, connect)
    return flows.capture(session, session.target(target), to)


def doctor(log: Log, lock: Lock, connect: Connect, terminal: Terminal) -> int:
    """Check access and rights, and name what is missing."""
    from runbooks.doctor import doctor as examine
    from runbooks.session import Session

    write = Write(audit_log=log.audit_log, lock_namespace=lock.lock_namespace)
    return examine(Session(terminal, connect, write=write))


def guide(
    write: Write, limits: Fix, checks: Diagnose, files: Files, connect: Connect, terminal: Terminal
) -> int:
    """What `volmedic` alone runs. As a command, it reads the same VOLMEDIC_ variables as `fix`."""
    from runbooks.guide import guide as lead
    from runbooks.session import Session

    return lead(Session(terminal, connect, checks, write, limits, files))
