"""Calls to the API server: the SDK's authentication and transport, our own decoding."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from k8s.errors import KubeError
from k8s.kubeconfig import Connection
from k8s.model import RESOURCES

T = TypeVar("T")
Json = dict[str, Any]

_PAGE = 500
_LIST_RESTARTS = 3
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}


class Calls(Protocol):
    @property
    def timeout(self) -> float: ...

    def read(self, source: str, label: str, call: Callable[[], T]) -> T: ...

    def write(self, source: str, label: str, call: Callable[[], T]) -> T: ...


class ListMeta(msgspec.Struct):
    more: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct, Generic[T]):
    metadata: ListMeta
    items: list[T] | None = None


@dataclass(frozen=True)
class Write:
    verb: str
    resource: str
    key: str = ""  # name, namespace/name, or namespace/ for a create
    body: Json = field(default_factory=dict)
    subresource: str = ""


def path_of(resource: str, key: str = "", subresource: str = "", version: str = "v1") -> str:
    namespace, _, name = key.rpartition("/")
    group = RESOURCES[resource].group
    parts = [f"/apis/{group}/{version}" if group else "/api/v1"]
    parts += ["namespaces", quote(namespace, safe="")] if namespace else []
    return "/".join(filter(None, [*parts, resource, quote(name, safe=""), subresource]))


class Client:
    def __init__(self, connection: Connection, calls: Calls) -> None:
        from kubernetes.client.rest import RESTClientObject

        self.context = connection.context
        self.namespace = connection.namespace
        self._connection = connection
        self._calls = calls
        connection.settings.connection_pool_maxsize = 16
        try:
            self._pool = RESTClientObject(connection.settings).pool_manager
        except Exception as error:  # a proxy scheme or certificate that the SDK cannot use
            raise KubeError(f"cannot connect to {self.context}: {error}") from error
        self._heard: tuple[datetime, float] | None = None

    def now(self) -> datetime:
        """The API server's time, so that a wrong local clock changes nothing."""
        if self._heard is None:
            return datetime.now(UTC)
        date, when = self._heard
        return date + timedelta(seconds=time.monotonic() - when)

    def stopwatch(self) -> Callable[[], datetime]:
        """Tells later what the server's time is now: it may not have been heard yet."""
        began = time.monotonic()
        return lambda: self.now() - timedelta(seconds=time.monotonic() - began)

    def get(self, resource: str, key: str) -> Any:
        try:
            return self.read(path_of(resource, key), RESOURCES[resource].shape)
        except KubeError as error:
            if error.status == 404:
                return None
            raise

    def list(self, resource: str, namespace: str = "", **selectors: str) -> list[Any]:
        shape = _Page[RESOURCES[resource].shape]  # type: ignore[misc,valid-type]
        try:
            pages = self.pages(path_of(resource, f"{namespace}/"), shape, selectors)
        except KubeError as error:
            if error.status != 404:
                raise
            # CSINodes were beta until 1.17.
            pages = self.pages(path_of(resource, f"{namespace}/", "", "v1beta1"), shape, selectors)
        return [item for page in pages for item in page.items or ()]

    def pages(
        self, path: str, shape: Any, query: Mapping[str, str], accept: str = ""
    ) -> tuple[Any, ...]:
        """Every page, or an error: never a part of a list."""
        pages: list[Any] = []
        restarts = 0
        while not pages or pages[-1].metadata.more:
            more = {"continue": pages[-1].metadata.more} if pages else {}
            url = f"{path}?{urlencode({**query, 'limit': _PAGE, **more})}"
            try:
                pages.append(self.read(url, shape, accept))
            except KubeError as error:
                restarts += 1
                if error.status != 410 or restarts > _LIST_RESTARTS:
                    raise
                pages.clear()  # Going on from an expired token would mix two moments.
        return tuple(pages)

    def read(self, path: str, shape: Any, accept: str = "", body: Json | None = None) -> Any:
        method = "POST" if body else "GET"
        send = partial(self._send, method, path, body, accept)
        data, _ = self._calls.read("kubernetes", f"{method} {path}", send)
        try:
            return msgspec.json.decode(data, type=shape)
        except msgspec.DecodeError as error:
            raise KubeError(
                f"{self._connection.settings.host} answered {path} with something else: {error}",
                "Check that the context points at a Kubernetes API server.",
            ) from error

    def write(self, write: Write) -> tuple[Json, str]:
        """The object as stored, and the id of the request in the cluster's audit log."""
        method, path = _METHODS[write.verb], path_of(write.resource, write.key, write.subresource)
        send = partial(self._send, method, path, write.body)
        data, request_id = self._calls.write("kubernetes", f"{method} {path}", send)
        return msgspec.json.decode(data), request_id

    def may(self, verb: str, resource: str, key: str = "", subresource: str = "") -> bool:
        namespace, _, name = key.rpartition("/")
        right = {"verb": verb, "group": RESOURCES[resource].group, "resource": resource}
        place = {"namespace": namespace, "name": name, "subresource": subresource}
        review = {"spec": {"resourceAttributes": right | place}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self.read(path, Json, body=review)["status"]["allowed"])

    def user(self) -> str:
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        try:
            review = self.read(path, Json, body={"kind": "SelfSubjectReview"})
        except KubeError:  # Clusters before 1.28 cannot say.
            return self._connection.user
        return str(review["status"]["userInfo"]["username"])

    def _send(
        self, method: str, path: str, body: Json | None, accept: str = ""
    ) -> tuple[bytes, str]:
        import urllib3

        settings, timeout = self._connection.settings, self._calls.timeout
        media = "merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Accept": accept or "application/json",
            "Content-Type": f"application/{media}",
            "User-Agent": "volmedic",
            **self._connection.credentials.headers(),
        }
        try:
            reply = self._pool.request(
                method,
                settings.host + path,
                body=None if body is None else msgspec.json.encode(body),
                headers=headers,
                timeout=urllib3.Timeout(connect=min(3, timeout), read=timeout),
                retries=False,
                redirect=False,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            secure = not isinstance(error, urllib3.exceptions.SSLError) or "EOF" in str(error)
            raise KubeError(
                f"the API server at {settings.host} did not answer: {_cause(error)}",
                "Check the network or VPN, and the context: kubectl cluster-info",
                retryable=secure,
            ) from error
        if date := reply.headers.get("Date"):
            self._hear(parsedate_to_datetime(date))
        if reply.status == 401 and (failure := self._connection.credentials.failure):
            raise failure
        if reply.status >= 300:
            raise _refusal(reply.status, reply.data, reply.headers.get("Retry-After", ""))
        return reply.data, reply.headers.get("Audit-Id", "")

    def _hear(self, date: datetime) -> None:
        # A Date is cut to the second and ages in transit, so the latest estimate is the best.
        if self._heard is None or not timedelta(0) <= self.now() - date < timedelta(seconds=30):
            self._heard = (date, time.monotonic())


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return getattr(error, "strerror", None) or str(error)


def _refusal(status: int, data: bytes, retry_after: str) -> KubeError:
    try:
        message = msgspec.json.decode(data)["message"]
    except (msgspec.DecodeError, KeyError, TypeError):
        message = data[:200].decode(errors="replace")
    hints = {
        401: "The credentials have expired or are wrong. Sign in again: kubectl auth whoami",
        403: "volmedic doctor lists each right that is needed.",
    }
    return KubeError(
        f"the API server answered {status}: {message}",
        hints.get(status, ""),
        status=status,
        retryable=status >= 500,
        retry_after=int(retry_after) if retry_after.isdigit() else 0,
    )
