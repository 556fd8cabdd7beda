"""Lets a command take groups of options, and handles every command's errors in the same way."""

import dataclasses
import inspect
import signal
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from playbooks.core.wording.destination import Destination
from playbooks.core.wording.text import join_names
from runbooks import SCHEMA
from runbooks.cli.configuring import configure
from runbooks.cli.help_layout import SectionedCommand, SectionedGroup, examples
from runbooks.cli.options import (
    BASIC_FORMATS,
    NO_OPTION,
    ChangeOptions,
    Format,
    OutputOptions,
    output_option,
)
from runbooks.errors import Exit, Problem, as_problem
from runbooks.ui.terminal import Line, Terminal

if TYPE_CHECKING:
    from runbooks.commands.session import Session

CommandFunction = Callable[..., int | None]
_KEYWORD = inspect.Parameter.KEYWORD_ONLY


@dataclasses.dataclass
class CommandTraits:
    """The command that runs sets these fields, and `main` reads them afterwards."""

    is_audited: bool = False


def typer_app(help: str, **typer_options: Any) -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"]}
    return typer.Typer(
        cls=SectionedGroup,
        help=help,
        rich_markup_mode=None,
        context_settings=settings,
        **typer_options,
    )


def add_command(
    app: typer.Typer, name: str, *example_lines: str, section: str | None = None
) -> Callable[[CommandFunction], CommandFunction]:
    """Returns a decorator that adds its function to `app` as a command."""

    def add(function: CommandFunction) -> CommandFunction:
        epilog = examples(*example_lines)
        register = app.command(name, cls=SectionedCommand, epilog=epilog, rich_help_panel=section)
        register(with_option_groups(function))
        return function

    return add


def fail(terminal: Terminal, problem: Problem) -> Exit:
    problem = problem.with_connection_flags(terminal.destination())
    terminal.show_problem(problem)
    if terminal.output == "prometheus":
        from runbooks.ui import metrics

        terminal.print_verbatim(metrics.metrics_for_failure(terminal.command))
    if terminal.output == "json":
        empty_report: dict[str, Any] = {
            "findings": [],
            "incidents": [],
            "unchecked": [],
            "notes": [],
        }
        empty_report |= {"verdict": None, "coverage": {"checked": [], "not_checked": []}}
        error = {"message": problem.message, "hint": problem.hint or None}
        if terminal.command == "unused":
            empty_report = {"unused": [], "unchecked": [], "notes": []}
        if terminal.command == "selftest":
            empty_report = {"checks": [], "left_behind": []}
        if terminal.command == "explain":
            empty_report = {"explanations": []}
        terminal.print_json(
            {"schema": SCHEMA, "run": None, "context": None, **empty_report, "error": error}
        )
    return problem.exit


def with_option_groups(function: CommandFunction) -> Callable[..., None]:
    """Turns each dataclass parameter into one option for each field.

    A parameter named `terminal` gets the output options.
    """
    groups: dict[str, Any] = {}
    flat_parameters = [inspect.Parameter("_context", _KEYWORD, annotation=typer.Context)]
    parameters = inspect.signature(function).parameters
    formats = get_args(parameters["terminal"].annotation)[1:] or BASIC_FORMATS
    annotations = {"output": Annotated[str, output_option(formats)]}
    for name, parameter in parameters.items():
        group = OutputOptions if name == "terminal" else parameter.annotation
        if dataclasses.is_dataclass(group):
            groups[name] = group
            flat_parameters += [
                inspect.Parameter(
                    each.name,
                    _KEYWORD,
                    default=each.default,
                    annotation=annotations.get(each.name, each.type),
                )
                for each in dataclasses.fields(group)
                if each.metadata != NO_OPTION
            ]
        elif name != "root":
            flat_parameters.append(parameter.replace(kind=_KEYWORD))

    def command(_context: typer.Context, **values: Any) -> None:
        command_line_options = _inherit_root_options(_context, values)
        name = _context.command.name or ""
        try:
            if not _context.invoked_subcommand and not values.get("version"):
                values["config"] = configure(values, command_line_options, values["config"])
        except Problem as problem:
            raise typer.Exit(fail(Terminal(values["output"], command=name), problem)) from problem
        if values["output"] == Format.MARKDOWN and Format.MARKDOWN not in formats:
            values["output"] = Format.TEXT  # Every command has always accepted `-o markdown`.
        terminal = Terminal(values["output"], values["verbose"], values["details"], name)
        if "context" in values:
            flags = (values.get(each) for each in ("context", "kubeconfig"))
            terminal.destination = partial(Destination, *flags)
        grouped_names = {f.name for group in groups.values() for f in dataclasses.fields(group)}
        values = {key: value for key, value in values.items() if key not in grouped_names} | {
            key: group(**{f.name: values[f.name] for f in dataclasses.fields(group)})
            for key, group in groups.items()
        }
        values |= {"terminal": terminal} | ({"root": _context} if "root" in parameters else {})
        if any(issubclass(group, ChangeOptions) for group in groups.values()):
            _context.ensure_object(CommandTraits).is_audited = True
            # A dropped SSH session must not leave a repair half done. Child processes inherit this.
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
        try:
            _check_output_format(terminal.output, formats)
            code = function(**values)
        except (typer.Exit, typer.TyperException):
            raise
        except (Exception, KeyboardInterrupt) as error:
            terminal.trace_error(traceback.format_exc())
            code = fail(terminal, as_problem(error))
        if code is not None:
            raise typer.Exit(code)

    command.__signature__ = inspect.Signature(flat_parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in flat_parameters}
    command.__doc__ = function.__doc__
    return command


def _check_output_format(output_format: str, formats: Sequence[str]) -> None:
    if output_format not in formats:
        hint = f"Choose {join_names(formats, len(formats), 'or')}."
        raise Problem(f"this command has no output format {output_format!r}", hint, Exit.USAGE)


def _inherit_root_options(context: typer.Context, values: dict[str, Any]) -> list[str]:
    """Copies options that came before the subcommand, as kubectl allows.

    Returns the names of all the options on the command line.
    """

    def was_on_command_line(level: Any, name: str) -> bool:
        source = level.get_parameter_source(name)
        return source is not None and source.name == "COMMANDLINE"

    root = context.find_root()
    for name in values:
        if was_on_command_line(root, name) and not was_on_command_line(context, name):
            values[name] = root.params[name]
    return [
        name
        for name in values
        if was_on_command_line(root, name) or was_on_command_line(context, name)
    ]


def session_for(terminal: Terminal, *groups: object) -> "Session":
    from runbooks.cli.parsing import settings_from
    from runbooks.commands.session import Session

    settings = settings_from(*groups)
    if warning := settings.config.warning:
        terminal.show_on_stderr(Line(warning, "Warning: ", label_style="bold yellow"))
    return Session(terminal, settings)
