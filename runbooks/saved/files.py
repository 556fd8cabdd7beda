"""Reads JSON or YAML as people really save it, and writes our own files whole or not at all."""

import codecs
import gzip
import json
import os
import re
import sys
import tempfile
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any

from runbooks.errors import Problem

LARGEST = 512 * 1024 * 1024
_DEEPEST = 100
_MOST_ALIASED_NODES = 1_000_000
_AGAIN = "Save it again with: kubectl get pv,pvc,pods,nodes,volumeattachments -A -o json"
_SPACE = re.compile(r"\s*")
_MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_documents(name: str, hint: str = _AGAIN) -> list[Any]:
    try:
        text = _text(_bytes(name)).strip()
        documents = _json(text) if text.startswith(("{", "[")) else _yaml(text)
    except OSError as error:
        raise Problem(
            f"{name} cannot be read: {error.strerror or error}", "Check the path."
        ) from error
    except (ValueError, EOFError, zlib.error, RecursionError) as error:
        cause = "it nests too deep" if isinstance(error, RecursionError) else error
        raise Problem(f"{name} cannot be read: {cause}", hint) from error
    return [each for each in documents if each is not None]


def _bytes(name: str) -> bytes:
    if name == "-":
        data = sys.stdin.buffer.read(LARGEST + 1)
    else:
        with Path(name).expanduser().open("rb") as file:
            data = file.read(LARGEST + 1)
    if data.startswith(b"\x1f\x8b"):
        data = gzip.GzipFile(fileobj=BytesIO(data)).read(LARGEST + 1)
    if len(data) > LARGEST:
        raise ValueError(f"it holds more than the limit of {LARGEST >> 20} MiB")
    return data


def _text(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    try:
        # Files that were joined each keep their own mark.
        return data.decode(encoding or json.detect_encoding(data)).replace("\ufeff", "")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")  # as old Windows shells redirect


def _json(text: str) -> list[Any]:
    documents, at, decoder = [], 0, json.JSONDecoder()
    while at < len(text):
        try:
            document, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise ValueError(f"its JSON is cut short or broken at line {error.lineno}") from error
        documents.append(document)
        at = _SPACE.match(text, end).end()  # type: ignore[union-attr]
    return documents


def _yaml(text: str) -> list[Any]:
    import yaml  # libyaml's parser: a dump is far too big for a pure one

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _check_growth(yaml.parse(text, loader))
        return list(yaml.load_all(text, loader))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(
            "it is not JSON, nor whole YAML" + (f" (line {mark.line + 1})" if mark else "")
        ) from error


def _check_growth(events: Any) -> None:
    """Before anything is built: aliases can multiply, and libyaml recurses on the C stack."""
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    nodes = aliased = 0
    for event in events:
        kind = type(event).__name__
        grows = sizes.get(event.anchor, 1) if kind == "AliasEvent" else 0
        nodes, aliased = nodes + 1 + grows, aliased + grows
        if kind in ("MappingStartEvent", "SequenceStartEvent"):
            opened.append((event.anchor, nodes))
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            anchor, began = opened.pop()
            sizes[anchor] = nodes - began
        if len(opened) > _DEEPEST or aliased > _MOST_ALIASED_NODES:
            raise ValueError("it nests too deep, or its aliases expand without bound")


def write_whole(name: str, data: bytes) -> None:
    """With mode 0600, and never half of it over an older file."""
    if name == "-":
        sys.stdout.buffer.write(data)
        return
    path = Path(name).expanduser()
    data = gzip.compress(data) if name.endswith(".gz") else data
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        descriptor, partial = tempfile.mkstemp(dir=path.resolve().parent, prefix=".volmedic-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            Path(partial).replace(path.resolve())
        finally:
            Path(partial).unlink(missing_ok=True)
    except OSError as error:
        raise Problem(
            f"{name} cannot be written: {error.strerror}", "Choose another path."
        ) from error
