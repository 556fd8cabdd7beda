"""`--feature-gates` on a command line: reading it, and editing its list in place."""

import re
import shlex
from collections.abc import Iterator, Sequence

FLAG = re.compile(r"--feature[-_]gates(?:=(?P<value>.*))?", re.DOTALL)
_TRUTH = dict.fromkeys(("1", "t", "T", "true", "TRUE", "True"), True)
_TRUTH |= dict.fromkeys(("0", "f", "F", "false", "FALSE", "False"), False)
_ENTRY = re.compile(r"(?<![\w:-])(?P<prefix>kube:)?(?P<name>[A-Z]\w*)\s*=\s*(?P<value>\w*)")
_SHELLS = ("sh", "bash", "ash", "dash")


def truth(text: str) -> bool | None:
    return _TRUTH.get(text.strip())


def parse_list(text: str) -> dict[str, bool | None]:
    entries = (entry.partition("=") for entry in text.split(",") if entry.strip())
    return {name.strip().removeprefix("kube:"): truth(value) for name, _, value in entries}


def script_index(words: Sequence[str]) -> int | None:
    """Where the script is, if the command is `sh -c SCRIPT`."""
    shell = len(words) > 2 and words[0].rsplit("/", 1)[-1] in _SHELLS
    return 2 if shell and re.fullmatch(r"-\w*c\w*", words[1]) else None


def flattened(words: Sequence[str]) -> list[str]:
    if (index := script_index(words)) is None:
        return list(words)
    lexer = shlex.shlex(words[index].replace("\\\n", ""), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return [*words[:index], *lexer, *words[index + 1 :]]
    except ValueError:  # an unclosed quote
        return words[index].split()


def split(words: Sequence[str]) -> tuple[dict[str, bool | None], list[str]]:
    """The gates, where the last value of each wins, and every other word."""
    gates: dict[str, bool | None] = {}
    others, remaining = [], iter(flattened(words))
    for word in remaining:
        if flag := FLAG.fullmatch(word):
            gates |= parse_list(next(remaining, "") if flag["value"] is None else flag["value"])
        else:
            others.append(word)
    return gates, others


def spelt(value: bool) -> str:
    return "true" if value else "false"


def entry_for(name: str, value: bool, neighbours: str) -> str:
    """A controller manager refuses a mix of `kube:Name` and bare names."""
    return f"{'kube:' * bool(re.search(r'kube:[A-Z]', neighbours))}{name}={spelt(value)}"


def list_edits(text: str, start: int, end: int, name: str, value: bool | None) -> Iterator[str]:
    """Ways to change one gate inside a span of a file's own text, so that its quoting stays."""
    entries = list(_ENTRY.finditer(text, start, end))
    own = [each for each in entries if each["name"] == name]
    if value is None:
        for each in own:
            if before := re.search(r",\s*$", text[start : each.start()]):
                yield text[: start + before.start()] + text[each.end() :]
            if after := re.match(r"\s*,\s*", text[each.end() : end]):
                yield text[: each.start()] + text[each.end() + after.end() :]
    elif own:
        for each in reversed(own):
            yield text[: each.start("value")] + spelt(value) + text[each.end() :]
    else:
        for each in reversed(entries):
            added = entry_for(name, value, text[start:end])
            yield f"{text[: each.end()]},{added}{text[each.end() :]}"
