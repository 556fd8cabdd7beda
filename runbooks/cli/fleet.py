"""The option --contexts, which runs a read-only command on several clusters."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated

from playbooks.core.wording.text import before_double_dash, join_names
from runbooks.cli.help_layout import CONNECTION
from runbooks.cli.options import ConnectionOptions, Format, option
from runbooks.errors import Exit, Problem
from runbooks.ui.terminal import Terminal

_FLAG = "--contexts"


@dataclass(frozen=True)
class FleetOption:
    contexts: Annotated[
        str | None,
        option(
            "contexts",
            "Run on every kubeconfig context that matches one of these globs, such as 'prod-*'.",
            section=CONNECTION,
            metavar="PATTERN[,...]",
            envvar=None,
        ),
    ] = None

    def run(self, connect: ConnectionOptions, terminal: Terminal) -> int:
        """Runs this same command line once for each matching context."""
        from k8s import kubeconfig
        from runbooks.commands import fleet

        words = _without_contexts_option(sys.argv[1:])
        _check_options(words, terminal)
        configured_names = connect.config.contexts_with_own_kubeconfig if connect.config else ()
        all_names = sorted({*kubeconfig.contexts(connect.kubeconfig)[0], *configured_names})
        return fleet.run(_matching_names(self.contexts or "", all_names), words, terminal)


def _without_contexts_option(words: Sequence[str]) -> list[str]:
    options = before_double_dash(words)
    other_options = [
        word
        for previous_word, word in zip(["", *options], options, strict=False)
        if _FLAG not in (previous_word, word.partition("=")[0])
    ]
    return [*other_options, *words[len(options) :]]


def _check_options(words: Sequence[str], terminal: Terminal) -> None:
    flags = {word.partition("=")[0] for word in before_double_dash(words)}
    if conflicts := sorted(flags & {"--context", "--from"}):
        message = f"--contexts cannot be combined with {conflicts[0]}"
        raise Problem(message, "Leave out one of them.", Exit.USAGE)
    if {"-", "--about=-"} & set(words):
        hint = "Pass the text as the value of --about."
        raise Problem("--contexts cannot read stdin", hint, Exit.USAGE)
    if terminal.output == Format.PROMETHEUS:
        hint = "Run the command once for each cluster, or use -o json."
        raise Problem("--contexts has no Prometheus output", hint, Exit.USAGE)


def _matching_names(patterns: str, all_names: Sequence[str]) -> list[str]:
    """Every pattern must match, or a mistyped cluster would silently go unchecked."""
    names: set[str] = set()
    for pattern in map(str.strip, patterns.split(",")):
        matches = [name for name in all_names if name == pattern or fnmatchcase(name, pattern)]
        if not matches:
            hint = f"The kubeconfig has these contexts: {join_names(all_names, 9) or 'none'}."
            raise Problem(f"no context matches {pattern!r}", hint, Exit.USAGE)
        names.update(matches)
    return sorted(names)
