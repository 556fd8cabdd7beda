"""The SDK's clients, one for each subscription, under the program's policy for calls."""

import base64
import json
import os
import threading
from collections.abc import Callable
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any, TypeVar

from azure.core import AzureClouds
from azure.core.rest import HttpRequest
from azure.core.settings import settings
from azure.identity import DefaultAzureCredential
from azure.mgmt.compute import ComputeManagementClient
from azure.mgmt.core.tools import get_arm_endpoints

from cloud.azure.errors import translated
from cloud.azure.ids import Address
from cloud.protocol import Calls, Json

T = TypeVar("T")


def endpoint() -> tuple[str, list[str]]:
    """The URL, and the scopes of its tokens. The SDK keeps the public scope whatever the URL."""
    chosen = get_arm_endpoints(settings.current.azure_cloud)  # type: ignore[attr-defined]
    url = (os.environ.get("AZURE_RESOURCE_MANAGER_URL") or chosen["resource_manager"]).rstrip("/")
    known = {each["resource_manager"]: each for each in map(get_arm_endpoints, AzureClouds)}
    return url, known.get(f"{url}/", chosen)["credential_scopes"]


class Arm:
    def __init__(self, calls: Calls) -> None:
        self.calls = calls
        self.now: datetime | None = None
        self._clients: dict[str, ComputeManagementClient] = {}
        self._turn = threading.Lock()
        with translated():
            self._url, self._scopes = endpoint()
            self._credential = DefaultAzureCredential(
                connection_timeout=min(5, calls.timeout), read_timeout=calls.timeout, retry_total=1
            )

    def client(self, where: Address) -> Any:
        subscription = where.subscription.lower()
        with self._turn:
            if subscription not in self._clients:
                self._clients[subscription] = ComputeManagementClient(
                    self._credential,
                    subscription,
                    self._url,
                    credential_scopes=self._scopes,
                    retry_total=0,  # A retry must follow a fresh read.
                    connection_timeout=min(5, self.calls.timeout),
                    read_timeout=self.calls.timeout,
                    raw_response_hook=self._hear,
                    user_agent="volmedic",
                )
            return self._clients[subscription]

    def vms(self, where: Address) -> tuple[Any, tuple[str, ...]]:
        """The operations for this kind of VM, and the arguments that name it."""
        if where.instance is None:
            return self.client(where).virtual_machines, (where.group, where.name)
        return self.client(where).virtual_machine_scale_set_vms, (
            where.group,
            where.name,
            where.instance,
        )

    def read(self, label: str, call: Callable[[], T]) -> T:
        return self.calls.read("azure", label, partial(_translating, call))

    def once(self, label: str, call: Callable[[], T]) -> T:
        return self.calls.write("azure", label, partial(_translating, call))

    def pages(self, label: str, lister: Callable[[], Any]) -> list[Json]:
        found: list[Json] = []
        token = None

        def page() -> tuple[list[Json], str | None]:
            pager = lister().by_page(token)
            return [item.as_dict() for item in next(pager, ())], pager.continuation_token

        while True:
            items, token = self.read(label, page)
            found += items
            if not token:
                return found

    def get(self, where: Address, url: str) -> Any:
        """For what the SDK has no operation for."""
        reply = self.client(where).send_request(HttpRequest("GET", url))
        reply.raise_for_status()
        return reply

    def identity(self) -> str:
        token = self.read("token", lambda: self._credential.get_token(*self._scopes).token)
        try:
            claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        except (IndexError, ValueError):
            claims = {}
        names = (claims.get(name) for name in ("upn", "unique_name", "appid", "oid"))
        return str(next(filter(None, names), "unknown"))

    def _hear(self, response: Any) -> None:
        if date := response.http_response.headers.get("Date"):
            self.now = parsedate_to_datetime(date)


def _translating(call: Callable[[], T]) -> T:
    with translated():
        return call()
