"""The commands that read or change volumes."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import typer

from runbooks.cli.audit import RunId
from runbooks.cli.fleet import FleetOption
from runbooks.cli.option_groups import session_for
from runbooks.cli.options import (
    AuditLogOption,
    ConnectionOptions,
    DiagnosisOptions,
    GateFileOptions,
    GraceOption,
    LockNamespaceOption,
    MaxVolumesOption,
    MinAgeOption,
    NotifyOption,
    SavedFiles,
    SnapshotFirstOption,
    WithEveryFormat,
    WithMarkdown,
    WithMetrics,
    WriteOptions,
    option,
)
from runbooks.cli.targeting import TargetOptions, TargetWords, read_stdin
from runbooks.errors import Exit
from runbooks.ui.terminal import Terminal


def diagnose(
    alerts: NotifyOption,
    checks: DiagnosisOptions,
    files: GateFileOptions,
    connect: ConnectionOptions,
    fleet: FleetOption,
    terminal: WithMetrics,
    targeting: TargetOptions,
    target: TargetWords = None,
    saved: SavedFiles = None,
    usage: Annotated[
        bool,
        option("usage", "Read free space on every node. By default, at most 50 nodes are read."),
    ] = False,
) -> int:
    """Find out what is wrong with a volume, a node or the cluster.

    This command changes nothing.
    """
    if fleet.contexts is not None:
        return fleet.run(connect, terminal)
    from runbooks.commands import diagnose as command

    session = session_for(terminal, connect, checks, files, alerts)
    parsed_target = targeting.to_target(target, connect.namespace, saved or ())
    if saved:
        return session.report(partial(command.diagnose_from, target=parsed_target, names=saved))
    return session.report(partial(command.diagnose, target=parsed_target, all_usage=usage))


def explain(
    connect: ConnectionOptions,
    terminal: Terminal,
    text: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TEXT",
            help="Events, log lines, an object or a cloud's error. The default is stdin.",
            show_default=False,
        ),
    ] = None,
) -> int:
    """Explain a pasted error, with no cluster and no credentials.

    The answer is unconfirmed. The connection options are only added to the printed commands.
    """
    from runbooks.commands import explain as command
    from runbooks.engine.targets.text import text_target

    pasted_text = read_stdin() if not text or text == ["-"] else " ".join(text)
    return command.explain(session_for(terminal, connect), text_target(pasted_text, None).name)


def fix(
    write: WriteOptions,
    limits: MaxVolumesOption,
    snapshots: SnapshotFirstOption,
    checks: DiagnosisOptions,
    files: GateFileOptions,
    connect: ConnectionOptions,
    terminal: WithMarkdown,
    targeting: TargetOptions,
    target: TargetWords = None,
    save_plan: Annotated[
        str | None,
        option(
            "save-plan", "Save the plan for `volmedic apply`, and change nothing.", metavar="FILE"
        ),
    ] = None,
    grow_to: Annotated[
        str | None,
        option("grow-to", "The new size for a full volume, such as 200Gi.", metavar="SIZE"),
    ] = None,
    move_to_zone: Annotated[
        str | None,
        option(
            "move-to-zone",
            "Copy the claim's disk to this zone, and give the claim that copy.",
            metavar="ZONE",
            envvar=None,
        ),
    ] = None,
    batch: Annotated[
        int | None,
        option(
            "batch",
            "Change at most N volumes, and leave the rest for the next run.",
            min=1,
            metavar="N",
        ),
    ] = None,
) -> int:
    """Diagnose a problem and repair it, after you confirm the plan."""
    from runbooks.cli.parsing import check_move, parse_size
    from runbooks.commands import fix as command

    write = replace(write, dry_run=write.dry_run or bool(save_plan))
    session = session_for(terminal, connect, checks, write, limits, snapshots, files)
    parsed_target = targeting.to_target(target, connect.namespace)
    if move_to_zone is not None:
        from runbooks.commands import restore

        check_move(move_to_zone, parsed_target, grow_to)
        move = partial(
            restore.move_to_zone, target=parsed_target, zone=move_to_zone, save_plan=save_plan
        )
        return session.report(move)
    session.settings = replace(session.settings, batch=batch)
    if grow_to is not None:
        session.settings = replace(session.settings, grow_to=parse_size(grow_to, parsed_target))
    return session.report(partial(command.fix, target=parsed_target, save_plan=save_plan))


def apply(
    plan: Annotated[
        str, typer.Argument(metavar="PLAN", help="A file from `volmedic fix --save-plan`.")
    ],
    write: WriteOptions,
    grace: GraceOption,
    limits: MaxVolumesOption,
    snapshots: SnapshotFirstOption,
    connect: ConnectionOptions,
    terminal: WithMarkdown,
) -> int:
    """Run a saved plan, unless the cluster has changed since."""
    from runbooks.commands import apply as command

    session = session_for(terminal, connect, write, grace, limits, snapshots)
    return session.report(partial(command.apply, name=plan))


def undo(
    run: RunId,
    write: WriteOptions,
    connect: ConnectionOptions,
    terminal: WithMarkdown,
    only: Annotated[
        list[str] | None,
        option("only", "Restore only this deleted disk. Can be repeated.", metavar="DISK"),
    ] = None,
) -> int:
    """Restore the disks, VMs, claims and files that a run changed.

    The report lists any steps that cannot be undone, such as a forced detach.
    """
    from runbooks.commands import undo as command

    return session_for(terminal, connect, write).report(
        partial(command.undo, run=run, only=only or ())
    )


def capture(
    to: Annotated[
        str,
        option(
            "to",
            "The file to write. A name that ends in .gz is compressed. Use - for stdout.",
            metavar="FILE",
        ),
    ],
    connect: ConnectionOptions,
    terminal: Terminal,
    targeting: TargetOptions,
    target: TargetWords = None,
) -> int:
    """Save the state of the volumes to a file, to diagnose elsewhere.

    No Secret is read, and secrets in messages are redacted. Open the file with `diagnose --from`.
    """
    from runbooks.commands import capture as command

    parsed_target = targeting.to_target(target, connect.namespace)
    return command.capture(session_for(terminal, connect), parsed_target, to)


def unused(
    age: MinAgeOption,
    connect: ConnectionOptions,
    fleet: FleetOption,
    terminal: WithEveryFormat,
    idle_claims: Annotated[
        bool, option("idle-claims", "Also list the Bound claims that no pod uses.")
    ] = False,
) -> int:
    """List unused disks and safety snapshots, with their cost.

    This command changes nothing. To delete an item, pass its id to `volmedic fix`.
    """
    if fleet.contexts is not None:
        return fleet.run(connect, terminal)
    from runbooks.commands import unused as command

    return command.unused(session_for(terminal, connect, age), idle_claims)


def doctor(
    log: AuditLogOption,
    lock: LockNamespaceOption,
    connect: ConnectionOptions,
    fleet: FleetOption,
    terminal: Terminal,
) -> int:
    """Check that your credentials and rights are enough for a repair."""
    if fleet.contexts is not None:
        return fleet.run(connect, terminal)
    from runbooks.commands import doctor as command

    return command.doctor(session_for(terminal, connect, log, lock))


def guide(
    root: typer.Context,
    write: WriteOptions,
    limits: MaxVolumesOption,
    snapshots: SnapshotFirstOption,
    checks: DiagnosisOptions,
    files: GateFileOptions,
    connect: ConnectionOptions,
    terminal: WithMarkdown,
    confirmed: Annotated[bool, typer.Option("--confirmed", hidden=True)] = False,
) -> int:
    """Runs the guided flow. This is a hidden command so that it reads the VOLMEDIC_ variables."""
    from runbooks.commands import guide as command

    session = session_for(terminal, connect, checks, write, limits, snapshots, files)
    if confirmed:
        return command.guide(session)
    if context := command.confirmed_context(session):
        # The options are parsed again, because the configuration has a table for each context.
        words = [f"--context={context}", "--confirmed"]
        root.command.invoke(root.command.make_context("guide", words, root.parent))
    return Exit.OK
