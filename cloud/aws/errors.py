"""Tells botocore's passing errors from its final ones, and says what to try."""

from collections.abc import Iterator
from contextlib import contextmanager

from botocore import exceptions as boto

from cloud.protocol import CloudError

DENIED = ("UnauthorizedOperation", "AccessDenied", "AccessDeniedException")
_THROTTLED = ("RequestLimitExceeded", "Throttling", "SnapshotCreationPerVolumeRateExceeded")
# These say that the world has moved since it was read: the next read decides.
_MOVED = ("IncorrectState", "IncorrectInstanceState", "InvalidAttachment.NotFound")
_PASSING = ("RequestTimeout", "InvalidVolume.NotFound", "InvalidInstanceID.NotFound", *_MOVED)
_EXPIRED = ("RequestExpired", "ExpiredToken", "AuthFailure", "InvalidClientTokenId")
_SIGN_IN = "Sign in (aws sso login), or choose a profile with --profile."


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except boto.ClientError as error:
        raise _refusal(error) from error
    except (boto.ConnectionError, boto.HTTPClientError) as error:
        hint = "Check the network, and AWS_ENDPOINT_URL if it is set."
        raise CloudError(f"AWS did not answer: {error}", hint, retryable=True) from error
    except boto.NoCredentialsError as error:
        raise CloudError("no AWS credentials were found", _SIGN_IN) from error
    except (boto.BotoCoreError, ValueError) as error:
        raise CloudError(f"AWS is not set up: {error}", _SIGN_IN) from error


def _refusal(error: boto.ClientError) -> CloudError:
    code = error.response.get("Error", {}).get("Code", "")
    # What follows is a page of base64 that only STS can read.
    text = error.response.get("Error", {}).get("Message", "").split(" Encoded authorization")[0]
    metadata = error.response.get("ResponseMetadata", {})
    hint = ""
    if code in DENIED:
        hint = f"Grant ec2:{error.operation_name}; volmedic doctor lists each right."
    elif code in _EXPIRED:
        hint = f"The credentials have expired or are wrong, or this clock is off. {_SIGN_IN}"
    return CloudError(
        f"{error.operation_name}: {code}: {text}",
        hint,
        code=code,
        retryable=code in _PASSING or metadata.get("HTTPStatusCode", 0) >= 500,
        throttled=code in _THROTTLED,
        request_id=metadata.get("RequestId", ""),
    )
