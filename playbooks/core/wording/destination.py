"""The cluster and cloud account that a printed command must reach."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from playbooks.core.wording.text import before_double_dash, shell_join, with_options

_COMMAND_IN_TEXT = re.compile(
    r"(?<=`)(?:kubectl|volmedic|aws) [^`]+(?=`)"  # The command is in backticks.
    r"|(?<=: )(?:kubectl|volmedic|aws) [^`\n]*[^`\n.]$"  # After a colon, at the end.
    r"|(?<=\bRun )volmedic [a-z]+(?=\.)"  # For example, "Run volmedic doctor."
)


@dataclass(frozen=True)
class Destination:
    """Each field is the value of the connection flag of that name."""

    context: str | None = None
    kubeconfig: str | None = None
    config: str | None = None
    profile: str | None = None
    region: str | None = None

    def in_context(self, context: str | None) -> "Destination":
        """Returns a copy with the context that was really used, if that is known."""
        return replace(self, context=context or self.context)

    def add_flags_to_args(self, words: Sequence[str]) -> list[str]:
        """Returns the command with each connection flag that it takes and does not have yet."""
        flags_present = {word.partition("=")[0] for word in before_double_dash(words)}
        flags = [
            word
            for flag, value in self._flags_of(words[0]).items()
            if value and flag not in flags_present
            for word in (flag, value)
        ]
        if words[0] == "kubectl":
            return ["kubectl", *flags, *words[1:]]
        return with_options(words, *flags)

    def add_flags_in_text(self, text: str) -> str:
        """Returns the text with the connection flags added to each command in it."""
        return _COMMAND_IN_TEXT.sub(lambda found: self._add_flags_to_line(found[0]), text)

    def _add_flags_to_line(self, line: str) -> str:
        # The line's own words are already quoted for the shell, so only new words are quoted.
        words = line.split(" ")
        return " ".join(
            word if word in words else shell_join(word) for word in self.add_flags_to_args(words)
        )

    def _flags_of(self, program: str) -> dict[str, str | None]:
        from k8s.model import IN_CLUSTER  # Imported late, so that --help does not load the models.

        # A pod's service account has no kubeconfig context that a person could name.
        context = None if self.context == IN_CLUSTER else self.context
        cluster = {"--kubeconfig": self.kubeconfig, "--context": context}
        cloud = {"--profile": self.profile, "--region": self.region}
        by_program = {
            "kubectl": cluster,
            "volmedic": {"--config": self.config, **cluster, **cloud},
            "aws": cloud,
        }
        return by_program.get(program, {})
