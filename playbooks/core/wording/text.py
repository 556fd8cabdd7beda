"""Small helpers that format the text of findings."""

import re
import shlex
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta

# This matches control characters, line separators, lone surrogates, and the Unicode codes that
# reorder or hide text.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def escape_control_chars(text: str) -> str:
    """Escapes the characters in untrusted text that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def shell_join(*words: str) -> str:
    return shlex.join(map(escape_control_chars, words))


def before_double_dash(words: Sequence[str]) -> Sequence[str]:
    """Returns the part of a command line in which a word can be an option."""
    return words[: words.index("--")] if "--" in words else words


def with_options(words: Sequence[str], *options: str) -> list[str]:
    """Adds options after the command line's other options, so that they override those."""
    end = len(before_double_dash(words))
    return [*words[:end], *options, *words[end:]]


def format_duration(length: timedelta) -> str:
    """Formats a duration. For example, 90 seconds becomes "1m30s"."""
    seconds = max(0, round(length.total_seconds()))
    for size, unit, small_size, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m")):
        if seconds >= size:
            rest = seconds % size // small_size
            return f"{seconds // size}{unit}" + (f"{rest}{small_unit}" if rest else "")
    minutes, rest = divmod(seconds, 60)
    if minutes >= 10 or (minutes and not rest):
        return f"{minutes}m"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def timestamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def join_names(names: Iterable[str], limit: int = 4, conjunction: str = "and") -> str:
    """Joins names as in "a, b and c". Names beyond the limit are only counted."""
    unique_names = list(dict.fromkeys(names))
    if len(unique_names) > limit:
        return f"{', '.join(unique_names[:limit])} {conjunction} {len(unique_names) - limit} more"
    return f" {conjunction} ".join(filter(None, [", ".join(unique_names[:-1]), *unique_names[-1:]]))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
