"""Runs the SDK's sign-in, which has no time limit and only logs a failed exec plugin."""

import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from k8s.errors import KubeError

T = TypeVar("T")

_UNATTENDED_LIMIT = 20
_LIMIT_FOR_A_PERSON = 300  # On a terminal, the plugin may be waiting for a browser or a key.
_SIGN_IN = "Sign in again, and check with: kubectl auth whoami"
# What the SDK logs for any failure on a terminal, where it has not kept the plugin's stderr.
_SDK_SLIP = "'NoneType' object has no attribute 'strip'"


class _Complaints(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.first = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "root" and not self.first:  # Other libraries have named loggers.
            self.first = record.getMessage().replace(_SDK_SLIP, "its own message is above")


class Credentials:
    def __init__(self, context: str, settings: Any) -> None:
        self._context = context
        self._settings = settings
        self._turn = threading.Lock()  # Parallel reads must not each start the plugin.
        self._silence: KubeError | None = None
        self.failure: KubeError | None = None  # of the plugin's last run

    def headers(self) -> dict[str, str]:
        """The SDK renews a token here, five minutes early: if that fails, the old one may serve."""
        token = self.obtain(self._settings.auth_settings).get("BearerToken")
        return {"Authorization": token["value"].strip()} if token else {}

    def obtain(self, action: Callable[[], T]) -> T:
        with self._turn:
            if self._silence:
                raise self._silence
            complaints = _Complaints()
            logging.getLogger().addHandler(complaints)
            try:
                result = self._in_time(action)
            finally:
                logging.getLogger().removeHandler(complaints)
            self.failure = self._error(f"failed: {complaints.first}") if complaints.first else None
            return result

    def _in_time(self, action: Callable[[], T]) -> T:
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(action())
            except Exception as error:
                outcome.set_exception(error)

        limit = _LIMIT_FOR_A_PERSON if sys.stdout.isatty() else _UNATTENDED_LIMIT
        threading.Thread(target=work, daemon=True).start()
        try:
            return outcome.result(limit)
        except TimeoutError:
            self._silence = self._error(f"gave no answer in {limit}s")
            raise self._silence from None

    def _error(self, what: str) -> KubeError:
        return KubeError(f"the credential plugin of {self._context} {what}", _SIGN_IN, status=401)
