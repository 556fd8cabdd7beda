"""Locks, as Leases that name their holder and lapse unless renewed."""

import hashlib
import threading
from contextlib import suppress
from datetime import datetime, timedelta

from k8s.client import Client, Write
from k8s.errors import KubeError
from k8s.model import Lease

LAPSE = timedelta(seconds=30)
_RENEW_EVERY = 8


class LockRefused(Exception):
    """Another run holds the lock, or this one has lost it."""


def lease_name(subject: str) -> str:
    return "volmedic-" + hashlib.sha256(subject.encode()).hexdigest()[:20]


class Leases:
    def __init__(self, client: Client, namespace: str, holder: str) -> None:
        self._client = client
        self._namespace = namespace
        self._holder = holder
        self._held: set[str] = set()
        self._asked_for: set[str] = set()
        self._done = threading.Event()

    def acquire(self, subject: str) -> None:
        if not self._asked_for:
            threading.Thread(target=self._keep_renewing, daemon=True).start()
        self._asked_for.add(subject)
        if subject in self._held:
            return
        found = self._client.get("leases", self._key(subject))
        if found and found.spec.holder_identity != self._holder and not self._lapsed(found):
            raise LockRefused(f"{found.spec.holder_identity} is working on it")
        self._save(subject, found)
        self._held.add(subject)

    def confirm(self, subject: str) -> Lease:
        """Asks the server, since a laptop that slept cannot tell by its own clock."""
        found: Lease | None = self._client.get("leases", self._key(subject))
        holder = found.spec.holder_identity if found else self._holder
        if found and subject in self._held and holder == self._holder and not self._lapsed(found):
            return found
        self._held.discard(subject)
        raise LockRefused("this run lost its lock" + f" to {holder}" * (holder != self._holder))

    def release_all(self) -> None:
        """Gives up at the first error: what is left lapses by itself."""
        self._done.set()
        with suppress(KubeError):
            for subject in self._asked_for:
                found = self._client.get("leases", self._key(subject))
                if found and found.spec.holder_identity == self._holder:
                    unchanged = {"preconditions": {"uid": found.uid}}
                    self._client.write(Write("delete", "leases", found.key, unchanged))

    def _key(self, subject: str) -> str:
        return f"{self._namespace}/{lease_name(subject)}"

    def _lapsed(self, lease: Lease) -> bool:
        renewed: datetime | None = lease.spec.renew_time
        return renewed is None or self._client.now() - renewed > LAPSE

    def _save(self, subject: str, found: Lease | None) -> None:
        body = {
            "metadata": {
                "name": lease_name(subject),
                "resourceVersion": found.metadata.resource_version if found else "",
                "labels": {"app.kubernetes.io/managed-by": "volmedic"},
                "annotations": {"volmedic/subject": subject},
            },
            "spec": {
                "holderIdentity": self._holder,
                "leaseDurationSeconds": LAPSE.seconds,
                "renewTime": self._client.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
            },
        }
        verb, key = ("update", found.key) if found else ("create", f"{self._namespace}/")
        try:
            self._client.write(Write(verb, "leases", key, body))
        except KubeError as error:
            error.retryable |= error.status == 409  # The next try reads who won.
            raise

    def _keep_renewing(self) -> None:
        while not self._done.wait(_RENEW_EVERY):
            for subject in list(self._held):
                with suppress(KubeError, LockRefused):
                    # By its resourceVersion, so that a lapsed or released lock stays so.
                    self._save(subject, self.confirm(subject))
