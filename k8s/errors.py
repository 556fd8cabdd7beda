"""The error for any failure in a cluster, or in a control-plane file."""

import re
from http.client import responses

import msgspec


class KubeError(Exception):
    def __init__(
        self,
        message: str,
        hint: str = "",
        *,
        status: int = 0,
        retryable: bool = False,
        retry_after: float = 0,
        got_no_reply: bool = False,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.status = status
        self.throttled = status == 429
        self.retryable = retryable or self.throttled
        self.retry_after = retry_after
        self.got_no_reply = got_no_reply  # The server may have carried out the request.
        self.request_id = ""


_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
_PATH = re.compile(
    r"/(?:api|apis/(?P<group>[^/]+))/[^/]+(?:/namespaces/(?P<namespace>[^/]+))?"
    r"/(?P<resource>[^/]+)(?:/(?P<name>[^/]+))?(?:/(?P<subresource>[^/]+))?"
)


# Quotas and admission checks also return 403, and a missing right is then not the cause.
_NOT_ABOUT_RIGHTS = re.compile(r"exceeded quota|denied (the )?request|is being terminated")


class _Status(msgspec.Struct):
    message: str


def error_from_response(
    method: str, path: str, status: int, data: bytes, retry_after: str
) -> KubeError:
    hint, message = "", _message(status, data)
    if status == 401:
        hint = (
            "The credentials are expired or invalid. Sign in again. Then check with: kubectl auth "
            "whoami"
        )
    elif status == 403 and not _NOT_ABOUT_RIGHTS.search(message):
        hint = _missing_right_hint(method, path)
    return KubeError(
        f"the API server returned {status}: {message}",
        hint,
        status=status,
        retryable=status >= 500,
        retry_after=int(retry_after) if retry_after.isdecimal() else 0,
    )


def _message(status: int, data: bytes) -> str:
    try:
        return msgspec.json.decode(data, type=_Status).message
    except (msgspec.DecodeError, ValueError, RecursionError):
        text = " ".join(data[:200].decode(errors="replace").split())
    if text.startswith("<"):
        return (
            f"{responses.get(status, 'an error')} (the reply is a web page, so it may come from a "
            "proxy)"
        )
    return text or responses.get(status, "an error")


def _missing_right_hint(method: str, path: str) -> str:
    parts = _PATH.match(path.partition("?")[0])
    if parts is None:
        return ""
    verb = "list" if method == "GET" and not parts["name"] else _VERBS[method]
    resource = ".".join(filter(None, (parts["resource"], parts["group"])))
    resource = "/".join(filter(None, (resource, parts["subresource"])))
    scope = f"in the namespace {parts['namespace']}" if parts["namespace"] else "across the cluster"
    return f"You need the right to {verb} {resource} {scope}."
