"""What people already have: the output of `kubectl get` and of the cloud's own command line."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import Any

import msgspec

from cloud.dialects import DIALECTS
from cloud.protocol import Reading
from k8s.model import RESOURCES, Cluster
from runbooks.errors import Problem

_BY_KIND = {each.kind: each for each in RESOURCES.values() if each.name != "namespaces"}
_NEW_EVENT_NAMES = {
    "regarding": "involvedObject",
    "note": "message",
    "deprecatedFirstTimestamp": "firstTimestamp",
    "deprecatedLastTimestamp": "lastTimestamp",
}
_ZONELESS = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?")
_EXPECTED = (
    "--from takes a capture, `kubectl get ... -o json` or `-o yaml`, and the JSON of "
    "`aws ec2 describe-volumes` or `describe-instances`."
)


class Dumps:
    def __init__(self) -> None:
        self.readings: list[Reading] = []
        self._objects: dict[str, dict[str, Any]] = {}

    def add(self, name: str, documents: list[Any]) -> None:
        known = False
        try:
            for document in _flattened(documents):
                known |= self._add_object(document) or self._add_reading(document)
        except (msgspec.ValidationError, TypeError, AttributeError) as error:
            raise Problem(
                f"{name} holds an object that is cut short or damaged: {error}", _EXPECTED
            ) from error
        if not known:
            raise Problem(f"{name} holds nothing that volmedic reads", _EXPECTED)

    def cluster(self) -> Cluster:
        lists: dict[str, Any] = {
            name: list(found.values()) for name, found in self._objects.items()
        }
        cluster = Cluster(time=datetime.now(UTC), covered=set(lists), **lists)
        cluster.time = max(filter(None, _moments(cluster)), default=cluster.time)
        return cluster

    def _add_object(self, document: dict[str, Any]) -> bool:
        kind = str(document.get("kind", ""))
        if resource := _BY_KIND.get(kind.removesuffix("List")):
            found = self._objects.setdefault(resource.name, {})
            if kind == resource.kind and document.get("type") != "Normal":
                renamed = {_NEW_EVENT_NAMES.get(key, key): value for key, value in document.items()}
                item = msgspec.convert(_tidy(renamed), resource.shape)
                found[item.key] = item
        return resource is not None or kind == "List"

    def _add_reading(self, document: dict[str, Any]) -> bool:
        for dialect in DIALECTS.values():
            if reading := dialect.from_dump(_tidy(document)):
                dialect.decode(reading)
                self.readings.append(reading)
                return True
        return False


def _flattened(documents: list[Any]) -> Iterator[dict[str, Any]]:
    for document in documents:
        if isinstance(document, list):
            yield from _flattened(document)
        elif isinstance(document, dict) and "items" in document:
            if "kind" not in document:  # kubectl prints it last
                raise TypeError("its list has no kind")
            # The API's own lists leave the kind out of their items.
            kind = {"kind": str(document["kind"]).removesuffix("List")}
            yield {"kind": document["kind"]}
            yield from _flattened([kind | item for item in document["items"] or ()])
        elif isinstance(document, dict):
            yield document


def _tidy(value: Any, key: str = "") -> Any:
    """Drops nulls, and undoes what a YAML parser makes of unquoted text."""
    if isinstance(value, dict):
        if key in ("labels", "annotations"):
            return {str(name): "" if text is None else str(text) for name, text in value.items()}
        return {str(name): _tidy(inner, name) for name, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [_tidy(each, key) for each in value if each is not None]
    if isinstance(value, datetime):
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).isoformat()
    if isinstance(value, str) and _ZONELESS.fullmatch(value):
        return f"{value}Z"
    as_text = key in ("resourceVersion", "status", "args", "command", "values", "OwnerId")
    return str(value) if as_text or isinstance(value, date) else value


def _moments(cluster: Cluster) -> Iterator[datetime | None]:
    """A dump does not say when it was taken, but it was no earlier than any of these."""
    yield from (lease.spec.renew_time for lease in cluster.leases)
    yield from (event.last_seen for event in cluster.events)
    yield from (node.readiness.last_heartbeat_time for node in cluster.nodes)
    yield from (pod.waiting_since for pod in cluster.pods)
    for each in cluster.volumeattachments:
        yield from (each.metadata.deletion_timestamp, each.error.time if each.error else None)
