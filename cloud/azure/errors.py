"""Tells Resource Manager's passing errors from its final ones, and says what to try."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from azure.core import exceptions as sdk

from cloud.protocol import CloudError

NOT_FOUND = "not-found"
DENIED = "denied"
# Only these say that the subscription was reached, and the thing is not in it.
_ABSENT = ("ResourceNotFound", "NotFound", "ResourceGroupNotFound", "ParentResourceNotFound")
_PASSING = (
    "Conflict",
    "OperationPreempted",
    "DataDisksForceDetached",
    "AttachDiskWhileBeingDetached",
)
_FINAL = ("ConflictingUserInput", "OperationNotAllowed", "ScopeLocked", "InvalidParameter")
_SIGN_IN = "Sign in (az login), or set the AZURE_* variables of a service principal."

# The SDK logs every credential that it tried; our error says it once.
logging.getLogger("azure").addHandler(logging.NullHandler())


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except sdk.ClientAuthenticationError as error:
        cause = str(error.message).split("\n")[0]
        raise CloudError(f"Azure gave no usable token: {cause}", _SIGN_IN) from error
    except sdk.HttpResponseError as error:
        raise _refusal(error) from error
    except (sdk.ServiceRequestError, sdk.ServiceResponseError) as error:
        hint = "Check the network, and AZURE_RESOURCE_MANAGER_URL (https) if it is set."
        raise CloudError(f"Azure did not answer: {error}", hint, retryable=True) from error
    except (sdk.AzureError, ValueError) as error:
        raise CloudError(f"Azure is not set up: {error}", _SIGN_IN) from error


def retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("Retry-After", "")
    return int(value) if value.isdigit() else 0


def failed_operation(status: str, error: Mapping[str, Any]) -> CloudError:
    code = error.get("code", status)
    final = code in _FINAL or "Authorization" in code
    return CloudError(f"{code}: {error.get('message', '')}", code=code, retryable=not final)


def _refusal(error: sdk.HttpResponseError) -> CloudError:
    status = error.status_code or 500  # A reply that broke off has none.
    code = (error.error.code if error.error else None) or str(status)
    text = error.error.message if error.error else error.reason
    headers = getattr(error.response, "headers", {})
    instance_gone = status == 400 and getattr(error.error, "target", "") == "instanceIds"
    kind = NOT_FOUND if (status == 404 and code in _ABSENT) or instance_gone else code
    return CloudError(
        f"{code}: {text}",
        "volmedic doctor lists each right that is needed." if status == 403 else "",
        code=DENIED if status == 403 else kind,
        retryable=status in (408, 412) or status >= 500 or code in _PASSING,
        throttled=status == 429,
        retry_after=retry_after(headers),
        request_id=headers.get("x-ms-request-id", ""),
    )
