"""Finds a few objects in a long list, for kinds that no field selector can narrow."""

from collections.abc import Collection
from typing import Any

import msgspec

from k8s.client import Client, ListMeta, path_of

_AS_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"


class _Column(msgspec.Struct):
    name: str


class _Row(msgspec.Struct, gc=False):
    cells: list[Any]


class _Table(msgspec.Struct, rename="camel"):
    metadata: ListMeta
    column_definitions: list[_Column] | None = None
    rows: list[_Row] | None = None


def attachments_of(client: Client, pvs: Collection[str]) -> list[str] | None:
    """Their names, from the table that kubectl prints. None if the server has no such table."""
    path = path_of("volumeattachments")
    pages = client.pages(path, _Table, {"includeObject": "None"}, _AS_TABLE)
    columns = [column.name for column in pages[0].column_definitions or ()]
    if "PV" not in columns:
        return None
    pv = columns.index("PV")
    return [row.cells[0] for page in pages for row in page.rows or () if row.cells[pv] in pvs]
