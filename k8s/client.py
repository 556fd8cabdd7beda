"""Calls the API server.

The SDK authenticates and sends each request, and msgspec decodes the reply.
"""

import builtins
import re
import threading
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import partial
from math import inf
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from apiutil.calls import CallPolicy
from k8s import decoding, tls
from k8s.credentials import AuthMaterial
from k8s.errors import KubeError, error_from_response
from k8s.kubeconfig import Connection
from k8s.model import RESOURCES, UndecodableObject
from k8s.write import Write

T = TypeVar("T")
P = TypeVar("P", bound="Paged")
Json = dict[str, Any]

PAGE_SIZE = 500
LARGE_PAGE_SIZE = 1500  # Fewer, longer pages are faster over a slow link.
_MAX_LIST_RESTARTS = 3
_OPTIONAL_READ_TIMEOUT = 4  # In seconds. It is short, because a dead kubelet never answers.
_MAX_CONNECTIONS = 64  # Enough for the lock calls that run concurrently.
_CHECK_SERVER_HINT = (
    "Check that the context points to a Kubernetes API server. Also check any proxy in between."
)
_METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}


class _ListMeta(msgspec.Struct):
    more: str | None = msgspec.field(name="continue", default=None)


class Paged(msgspec.Struct, kw_only=True):
    metadata: _ListMeta | None = None

    @property
    def continue_token(self) -> str | None:
        return self.metadata.more if self.metadata else None


class _Page(Paged, Generic[T]):
    items: list[T] | None  # There is no default, so that other JSON is not read as an empty list.


class _AccessReviewStatus(msgspec.Struct):
    allowed: bool


class _User(msgspec.Struct):
    username: str


class _SelfReviewStatus(msgspec.Struct, rename="camel"):
    user_info: _User


class _Review(msgspec.Struct, Generic[T]):
    status: T


def _group_of(resource: str) -> str:
    # ConfigMaps are not in RESOURCES, because surveys do not read them.
    return "" if resource == "configmaps" else RESOURCES[resource].group


def api_path(resource: str, key: str = "", subresource: str = "", version: str = "v1") -> str:
    namespace, _, name = key.rpartition("/")
    group = _group_of(resource)
    parts = [f"/apis/{group}/{version}" if group else "/api/v1"]
    parts += ["namespaces", quote(namespace, safe="")] if namespace else []
    return "/".join(filter(None, [*parts, resource, quote(name, safe=""), subresource]))


class Client:
    def __init__(self, connection: Connection, calls: CallPolicy) -> None:
        self.context = connection.context
        self.namespace = connection.namespace
        self._connection = connection
        self._host = connection.settings.host
        self._calls = calls
        self._transports: dict[str | None, Any] = {}  # There is one for each client certificate.
        self._mutex = threading.Lock()
        self._server_time: tuple[datetime, float] | None = None
        self._transport(connection.credentials.auth_material())

    def now(self) -> datetime:
        """Returns the API server's time, so that a wrong local clock does not matter."""
        if self._server_time is None:
            return datetime.now(UTC)
        date, received_at = self._server_time
        return date + timedelta(seconds=self._calls.clock.now() - received_at)

    def deferred_server_time(self) -> Callable[[], datetime]:
        """Returns a function that gives the server's time at the moment of this call.

        The function can be called later, after a reply has shown the server's time.
        """
        called_at = self._calls.clock.now()
        return lambda: self.now() - timedelta(seconds=self._calls.clock.now() - called_at)

    def get(self, resource: str, key: str) -> Any:
        try:
            found = self._read(api_path(resource, key), partial(_decode_one, resource))
        except KubeError as error:
            if error.status == 404:
                return None
            raise
        if isinstance(found, UndecodableObject):
            raise _unreadable_error(resource, key, found.reason)
        return found

    def list(self, resource: str, namespace: str = "", **selectors: str) -> list[Any]:
        found, undecodable = self.list_leniently(resource, namespace, selectors)
        if undecodable:
            raise _unreadable_error(resource, undecodable[0].key, undecodable[0].reason)
        return found

    def list_leniently(
        self,
        resource: str,
        namespace: str,
        selectors: Mapping[str, str],
        page_size: int = PAGE_SIZE,
    ) -> tuple[builtins.list[Any], builtins.list[UndecodableObject]]:
        """Returns the objects that could be decoded, and those that could not."""
        decode, key = partial(_decode_page, resource), f"{namespace}/"
        query = {**selectors, "limit": str(page_size)}
        try:
            pages = self.read_all_pages(api_path(resource, key), decode, query)
        except KubeError as error:
            if error.status != 404:
                raise
            # CSINodes were beta until 1.17.
            pages = self.read_all_pages(api_path(resource, key, "", "v1beta1"), decode, query)
        return decoding.split_unreadable(
            item for page_size in pages for item in page_size.items or ()
        )

    def read_all_pages(
        self, path: str, decode: Callable[[bytes], P], query: Mapping[str, str], accept: str = ""
    ) -> tuple[P, ...]:
        """Returns every page or raises an error. It never returns part of a list."""
        pages: list[P] = []
        restarts = 0
        while not pages or pages[-1].continue_token:
            continuation = {"continue": pages[-1].continue_token} if pages else {}
            url = f"{path}?{urlencode({'limit': PAGE_SIZE, **query, **continuation})}"
            try:
                pages.append(self._read(url, decode, accept))
            except KubeError as error:
                restarts += 1
                if error.status != 410 or restarts > _MAX_LIST_RESTARTS:
                    raise
                # The continue token has expired. The list restarts, because all pages must be from
                # one moment.
                pages.clear()
        return tuple(pages)

    def read(self, path: str, shape: Any, accept: str = "", body: Json | None = None) -> Any:
        return self._read(path, partial(decoding.decode, shape=shape), accept, body)

    def read_optional(self, path: str, decode: Callable[[bytes], T]) -> T:
        """Makes one short attempt, for data that a diagnosis can do without."""

        def attempt() -> T:
            try:
                return self._decode(
                    path, self._send("GET", path, None, "*/*", _OPTIONAL_READ_TIMEOUT).data, decode
                )
            except KubeError as error:
                error.retryable = False
                raise

        return self._calls.read("kubernetes", f"GET {path}", attempt)

    def write(self, write: Write) -> tuple[Json, str]:
        """Returns the stored object, and the request's id in the cluster's audit log."""
        method, path = _METHODS[write.verb], api_path(write.resource, write.key, write.subresource)

        def send() -> tuple[Json, str]:
            reply = self._send(method, path, write.body)
            request_id = reply.headers.get("Audit-Id", "")
            try:
                stored = self._decode(path, reply.data, partial(decoding.decode, shape=Json))
            except KubeError as error:
                # The write may have taken effect. The runner reads again before it retries.
                error.retryable, error.request_id = True, request_id
                raise
            return stored, request_id

        return self._calls.write("kubernetes", f"{method} {path}", send)

    def why_create_is_rejected(self, write: Write) -> str | None:
        """Asks for a dry run. Admission comes first, so a name that is taken is no rejection."""
        try:
            self.read(f"{api_path(write.resource, write.key)}?dryRun=All", Json, body=write.body)
        except KubeError as error:
            if error.status in (400, 403, 422):
                return error.message
            if error.status != 409:
                raise
        return None

    def is_allowed(self, verb: str, resource: str, key: str = "", subresource: str = "") -> bool:
        namespace, _, name = key.rpartition("/")
        attributes = {"verb": verb, "group": _group_of(resource), "resource": resource}
        object_attributes = {"namespace": namespace, "name": name, "subresource": subresource}
        review = {"spec": {"resourceAttributes": attributes | object_attributes}}
        path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
        return bool(self.read(path, _Review[_AccessReviewStatus], body=review).status.allowed)

    def user(self) -> str:
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        try:
            review = self.read(path, _Review[_SelfReviewStatus], body={"kind": "SelfSubjectReview"})
        except KubeError:  # Clusters before 1.28 do not have this API.
            return self._connection.user
        return str(review.status.user_info.username)

    def _read(
        self, path: str, decode: Callable[[bytes], T], accept: str = "", body: Json | None = None
    ) -> T:
        method = "POST" if body else "GET"

        def attempt() -> T:
            return self._decode(path, self._send(method, path, body, accept).data, decode)

        return self._calls.read("kubernetes", f"{method} {path}", attempt)

    def _decode(self, path: str, data: bytes, decode: Callable[[bytes], T]) -> T:
        prefix = f"{self._host} responded to {path.partition('?')[0]} with"
        try:
            return decode(data)
        except msgspec.ValidationError as error:
            raise KubeError(f"{prefix} unexpected JSON: {error}", _CHECK_SERVER_HINT) from error
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            is_web_page = data.lstrip().startswith(b"<")
            problem = "a web page" if is_web_page else "truncated or invalid JSON"
            raise KubeError(f"{prefix} {problem}", _CHECK_SERVER_HINT, retryable=True) from error

    def _send(
        self, method: str, path: str, body: Json | None, accept: str = "", max_wait: float = inf
    ) -> Any:
        request = partial(self._request, method, path, body, accept, max_wait)
        credentials = self._connection.credentials
        auth_material = credentials.auth_material()
        reply = request(auth_material)
        # A 401 means that nothing was done, so even a write can be sent again.
        if reply.status == 401 and (renewed := credentials.replacement_for(auth_material)):
            reply = request(renewed)
        if reply.status != 401:
            credentials.note_accepted()
        elif credentials.failure:
            raise credentials.failure
        if reply.status >= 300:
            retry_after = reply.headers.get("Retry-After", "")
            raise error_from_response(method, path, reply.status, reply.data, retry_after)
        if date := reply.headers.get("Date"):
            self._note_server_time(date)
        return reply

    def _request(
        self,
        method: str,
        path: str,
        body: Json | None,
        accept: str,
        max_wait: float,
        auth_material: AuthMaterial,
    ) -> Any:
        import urllib3
        from kubernetes.client import ApiException

        timeout = min(max_wait, self._calls.timeout)
        media_type = "merge-patch+json" if method == "PATCH" else "json"
        headers = {
            "Accept": accept or "application/json",
            "Accept-Encoding": "gzip",
            "Content-Type": f"application/{media_type}",
            "User-Agent": "volmedic",
        }
        if auth_material.authorization:
            headers["Authorization"] = auth_material.authorization
        try:
            transport, timeouts = self._transport(auth_material), (min(3, timeout), timeout)
            reply = transport.request(method, self._host + path, headers, body, None, timeouts)
            reply.read()
            return reply
        except (urllib3.exceptions.HTTPError, ApiException, OSError) as error:
            # The SDK raises ApiException only for a TLS error. Of those, a retry can fix only EOF.
            is_tls = isinstance(error, ApiException | urllib3.exceptions.SSLError)
            raise KubeError(
                f"the API server at {self._host} did not respond: {_root_cause(error)}",
                "Check the network or VPN. Test the context with: kubectl cluster-info",
                retryable=not is_tls or "EOF" in str(error),
                got_no_reply=True,
            ) from error

    def _transport(self, auth_material: AuthMaterial) -> Any:
        with self._mutex:
            if auth_material.certificate not in self._transports:
                try:
                    self._transports[auth_material.certificate] = _new_transport(
                        self._connection.settings
                    )
                except Exception as error:  # The proxy's scheme or the certificate is unusable.
                    raise KubeError(f"cannot connect to {self.context}: {error}") from error
            return self._transports[auth_material.certificate]

    def _note_server_time(self, header: str) -> None:
        try:
            date = parsedate_to_datetime(header)
        except (ValueError, OverflowError) as error:
            if self._server_time:
                return  # The time is known from an earlier reply.
            message = f"{self._host} sent an invalid Date header: {header[:60]}"
            raise KubeError(message, _CHECK_SERVER_HINT, retryable=True) from error
        date = date.replace(tzinfo=date.tzinfo or UTC)
        # A Date header is rounded down and delayed in transit, so it is never ahead of the server's
        # clock. Use the header only if it is ahead of the current estimate, or so far behind that
        # a clock must have jumped.
        if self._server_time is None or not timedelta(0) <= self.now() - date < timedelta(
            seconds=30
        ):
            self._server_time = (date, self._calls.clock.now())


def _new_transport(settings: Any) -> Any:
    from kubernetes.client.rest import RESTClientObject

    context = tls.context_for(settings)
    settings.connection_pool_maxsize = _MAX_CONNECTIONS
    settings.retries = False  # The call policy retries reads, and the runner retries writes.
    settings.proxy_ssl_context = context
    if settings.proxy:  # kubectl lets a SOCKS proxy resolve the name, which may be a private one.
        settings.proxy = re.sub(r"^socks5:", "socks5h:", settings.proxy)
    transport = RESTClientObject(settings)
    # The SDK has no setting for a TLS context, and its default rejects some CAs that kubectl
    # accepts. The context already has the certificates, so the pool does not need the files.
    transport.pool_manager.connection_pool_kw.update(
        ssl_context=context, ca_certs=None, cert_file=None, key_file=None
    )
    return transport


def _decode_one(resource: str, data: bytes) -> Any:
    # A null reply must not be returned as None, which means that the object does not exist.
    return decoding.decode_object(resource, data) or decoding.convert_object(resource, {})


def _decode_page(resource: str, data: bytes) -> _Page[Any]:
    """Decodes the objects one by one only if the page as a whole fails."""
    shape = _Page[RESOURCES[resource].shape]  # type: ignore[misc,valid-type]
    try:
        page: _Page[Any] = msgspec.json.decode(data, type=shape)
        return page
    except (msgspec.ValidationError, UnicodeDecodeError):
        page = msgspec.json.decode(data, type=_Page[msgspec.Raw])
    items = [decoding.decode_object(resource, each) for each in page.items or ()]
    return _Page(items, metadata=page.metadata)


def _unreadable_error(resource: str, key: str, reason: str) -> KubeError:
    return KubeError(
        f"the {RESOURCES[resource].kind} {key} cannot be read: {reason}",
        "Inspect the object with `kubectl get -o yaml`.",
    )


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error)
