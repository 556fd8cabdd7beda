"""Translates botocore's errors into CloudError, with a hint and whether a retry may work."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import exceptions as boto
from botocore import parsers

from cloud.protocol import CANNOT_STOP, CREDENTIALS_EXPIRED, CloudError, Json, garbled_reply_error

NOT_FOUND = "not-found"
DENIED_CODES = ("UnauthorizedOperation", "AccessDenied", "AccessDeniedException")
_THROTTLING_CODES = ("RequestLimitExceeded", "Throttling", "SnapshotCreationPerVolumeRateExceeded")
_UNKNOWN_ID_CODES = (
    "InvalidVolume.NotFound",
    "InvalidInstanceID.NotFound",
    "InvalidSnapshot.NotFound",
)
# These mean that the state has changed since it was read. The next read decides what to do.
_STATE_CHANGED_CODES = (
    "IncorrectState",
    "IncorrectInstanceState",
    "InvalidAttachment.NotFound",
    *_UNKNOWN_ID_CODES,
)
_BAD_CREDENTIALS_CODES = (
    "RequestExpired",
    "ExpiredToken",
    "ExpiredTokenException",
    "AuthFailure",
    "InvalidClientTokenId",
)
_RENEWAL_ERRORS = (
    boto.TokenRetrievalError,
    boto.CredentialRetrievalError,
    boto.SSOError,
    boto.LoginError,
)
_SIGN_IN_HINT = "Sign in with `aws sso login`, or choose a profile with --profile."


@contextmanager
def translate_sdk_errors(in_call: bool = False) -> Iterator[None]:
    try:
        yield
    except boto.ClientError as error:
        raise _from_client_error(error) from error
    except (boto.ConnectionError, boto.HTTPClientError, boto.IncompleteReadError) as error:
        hint = "Check the network, and AWS_ENDPOINT_URL if it is set."
        raise CloudError(f"AWS did not respond: {error}", hint, retryable=True) from error
    except parsers.ResponseParserError as error:
        raise garbled_reply_error("AWS", "the XML is truncated or damaged") from error
    except boto.NoCredentialsError as error:
        raise CloudError("no AWS credentials were found", _SIGN_IN_HINT) from error
    except (*_RENEWAL_ERRORS, RuntimeError) as error:
        # botocore raises RuntimeError if a refresh returns credentials that have already expired.
        if isinstance(error, RuntimeError) and "expired" not in str(error):
            raise
        message = f"the AWS credentials have expired, or could not be obtained: {error}"
        raise CloudError(message, _SIGN_IN_HINT, code=CREDENTIALS_EXPIRED) from error
    except (boto.BotoCoreError, ValueError) as error:
        if in_call and isinstance(error, ValueError):
            raise garbled_reply_error("AWS", str(error)) from error
        raise CloudError(
            f"AWS access is not configured correctly: {error}", _SIGN_IN_HINT
        ) from error


def check_reply(operation_model: Any, response_dict: Json, **_: Any) -> None:
    """Rejects a proxy's web page, which botocore would otherwise parse as an empty list."""
    status = response_dict["status_code"]
    expected_tag = f"<{operation_model.name}Response" if status < 300 else "<Code>"
    if expected_tag.encode() not in response_dict["body"][:1000]:
        raise garbled_reply_error(
            "AWS", f"it is not a reply to {operation_model.name} (HTTP status {status})"
        )


def _from_client_error(error: boto.ClientError) -> CloudError:
    code = error.response.get("Error", {}).get("Code", "")
    # The end of the message is dropped, because it is base64 that only STS can decode.
    text = error.response.get("Error", {}).get("Message", "").split(" Encoded authorization")[0]
    metadata = error.response.get("ResponseMetadata", {})
    hint, neutral_code = "", code
    is_read = error.operation_name.startswith("Describe")
    if code in DENIED_CODES:
        other_cure = "" if is_read else ", or add the cluster's tag if your policy requires it"
        hint = f"Grant ec2:{error.operation_name}{other_cure}. See docs/access.md."
    elif code in _BAD_CREDENTIALS_CODES:
        hint = (
            f"The credentials are expired or invalid, or the local clock is wrong. {_SIGN_IN_HINT}"
        )
        neutral_code = CREDENTIALS_EXPIRED
    elif code in _UNKNOWN_ID_CODES:
        neutral_code = NOT_FOUND
    elif (error.operation_name, code) == ("StopInstances", "UnsupportedOperation"):
        neutral_code = CANNOT_STOP
    # For a read, "not found" is a final answer.
    state_changed = code in _STATE_CHANGED_CODES and not is_read
    return CloudError(
        f"{error.operation_name}: {code}: {text}",
        hint,
        code=neutral_code,
        retryable=state_changed
        or code == "RequestTimeout"
        or metadata.get("HTTPStatusCode", 0) >= 500,
        throttled=code in _THROTTLING_CODES,
        request_id=metadata.get("RequestId", ""),
    )
