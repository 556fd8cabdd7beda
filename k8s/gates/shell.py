"""Splits a `sh -c` script into words. shlex is too slow, being quadratic in a word's length."""

import re

# These patterns avoid possessive quantifiers, which match wrongly in Debian 12's Python 3.11.2.
_PIECE = r"""[^ \t\r\n'"\\();<>|&]+|\\.|'[^']*'|"[^"\\]*(?:\\.[^"\\]*)*["]"""
_TOKEN = re.compile(rf"[ \t\r\n]+|#[^\n]*|(?P<word>[();<>|&]+|(?:{_PIECE})+)", re.DOTALL)
_PIECES = re.compile(_PIECE, re.DOTALL)


def words_of(script: str) -> list[str]:
    joined = script.replace("\\\n", "")
    words, position = [], 0
    while position < len(joined):
        token = _TOKEN.match(joined, position)
        if token is None:  # A quote is not closed.
            return script.split()
        if token["word"]:
            words.append(_PIECES.sub(_unquoted, token["word"]))
        position = token.end()
    return words


def _unquoted(found: re.Match[str]) -> str:
    piece = found[0]
    if piece.startswith("'"):
        return piece[1:-1]
    if piece.startswith('"'):
        return re.sub(r'\\(["\\])', r"\1", piece[1:-1])
    return piece.removeprefix("\\")
