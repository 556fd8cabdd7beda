"""Connects a run to the in-memory cluster and cloud, over an unreliable network."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from random import Random

import msgspec

from cloud.protocol import CloudError, Verb
from k8s.errors import KubeError
from k8s.model import RESOURCES


@dataclass
class NetworkFaults:
    """Each rate is a share of the calls."""

    failure_rate: float = 0
    throttling_rate: float = 0
    lost_reply_rate: float = 0
    slow_rate: float = 0
    slow_calls: tuple = ("",)  # Only the calls whose labels start with one of these may be slow.
    slow_seconds: tuple = (2, 16)  # The shortest and the longest.
    denied: str = ""  # Calls with this label are forbidden.
    broken_tls: str = ""  # Calls that start with this label arrive, and then get a TLS error.


class Network:
    def __init__(self, run, seed, faults):
        self.faults = faults
        self._run = run
        self._seed = seed
        self._calls_by_label = {}

    def request(self, label, serve, error_type, timeout):
        """The request reaches the server even if the caller is interrupted or killed meanwhile."""
        process, faults = self._run.process, self.faults
        # A call's fate does not depend on the order in which concurrent calls were started.
        number = self._calls_by_label[label] = self._calls_by_label.get(label, 0) + 1
        random = Random(f"{self._seed} {self._run.id} {label} {number}")
        latency = random.uniform(0.01, 0.15)
        if label.startswith(faults.slow_calls) and random.random() < faults.slow_rate:
            latency = random.uniform(*faults.slow_seconds)
        replies = []
        if label == faults.denied:
            replies.append(_error(error_type, "forbidden", 403))
        elif random.random() < faults.failure_rate:
            replies.append(_error(error_type, "service unavailable", 503))
        elif random.random() < faults.throttling_rate:
            replies.append(_error(error_type, "too many requests", 429, random.uniform(1, 14)))
        else:
            arrival = min(latency, timeout) * random.uniform(0.1, 0.9)
            process.scheduler.call_later(arrival, lambda: replies.append(_reply_of(serve)))
        process.sleep(min(latency, timeout))
        if faults.broken_tls and label.startswith(faults.broken_tls):
            raise KubeError("bad record MAC", got_no_reply=True)
        if latency > timeout or random.random() < faults.lost_reply_rate:
            raise _error(error_type, "the reply was lost", 504)
        if isinstance(replies[0], error_type):
            raise replies[0]
        return replies[0]


def _reply_of(serve):
    try:
        return serve()
    except (KubeError, CloudError) as error:
        return error


def _error(error_type, message, status, retry_after=0):
    details = {"status": status} if error_type is KubeError else {"throttled": status == 429}
    return error_type(message, retryable=status >= 500, retry_after=retry_after, **details)


class Connections:
    """`checker` is told of each completed read, and of each write at the moment it is sent."""

    cluster_uid = "uid-of-the-cluster"

    def __init__(self, world, network, calls, checker):
        self.calls = calls
        self.client = Client(world.api, network, calls, checker)
        self._provider = Provider(world.cloud, network, calls, checker)

    def provider(self, cloud, zones=()):
        return self._provider


class Client:
    context, namespace = "simulation", "db"

    def __init__(self, api, network, calls, checker):
        self.now = api.time
        self._api = api
        self._network = network
        self._calls = calls
        self._checker = checker

    def deferred_server_time(self):
        began = self._calls.clock.now()
        return lambda: self.now() - timedelta(seconds=self._calls.clock.now() - began)

    def get(self, resource, key):
        data = self._read(f"get {resource} {key}", partial(self._api.get, resource, key))
        return data and msgspec.json.decode(data, type=RESOURCES[resource].shape)

    def list(self, resource, namespace="", **selectors):
        label = " ".join(filter(None, ["list", resource, namespace, *selectors.values()]))
        found = self._read(label, partial(self._api.list, resource, namespace, selectors))
        return [msgspec.json.decode(data, type=RESOURCES[resource].shape) for data in found]

    def list_leniently(self, resource, namespace, selectors, page=None):
        return self.list(resource, namespace, **selectors), []

    def read_all_pages(self, path, decode, query):
        found = self._read(f"GET {path}", partial(self._api.list, path.split("/")[-1], "", {}))
        return (decode(b'{"items": [%s]}' % b",".join(found)),)

    def read(self, path, shape):
        namespace, resource, name = path.split("/")[-3:]
        data = self._read(f"GET {path}", partial(self._api.get, resource, f"{namespace}/{name}"))
        if data is None:
            raise KubeError(f"{name} not found", status=404)
        return msgspec.json.decode(data, type=shape)

    def read_optional(self, path, decode):
        raise KubeError("the simulated kubelets serve nothing", status=404)

    def is_allowed(self, verb, resource, key="", subresource=""):
        return self._read(f"may {verb} {resource}", lambda: True)

    def user(self):
        return "on-call"

    def write(self, write):
        label = f"{write.verb} {write.resource} {write.key} {write.body.get('reason', '')}"
        if write.resource == "leases" and write.verb == "create":
            label += write.body["metadata"]["name"]

        def send():
            self._checker.cluster_write_sent(write)
            return self._request(label, partial(self._serve, write)), "request"

        return self._calls.write("kubernetes", label, send)

    def _serve(self, write):
        with self._checker.watching_locks(write):
            return self._api.write(write)

    def _read(self, label, serve):
        def attempt():
            began = self._calls.clock.now()
            reply = self._request(label, serve)
            self._checker.read_completed(label, began)
            return reply

        return self._calls.read("kubernetes", label, attempt)

    def _request(self, label, serve):
        return self._network.request(label, serve, KubeError, self._calls.timeout)


class Provider:
    def __init__(self, cloud, network, calls, checker):
        self._cloud = cloud
        self._network = network
        self._calls = calls
        self._checker = checker

    def identity(self):
        return "on-call"

    def missing_rights(self, change):
        return []

    def read(self, wanted):
        read = partial(self._request, "read cloud", partial(self._cloud.read, wanted))
        return self._calls.read(self._cloud.name, "read cloud", read)

    def start(self, change):
        cloud, label = self._cloud, f"{change.verb} {change.subject.name}"
        if cloud.name == "azure" and change.verb in (Verb.DETACH, Verb.FORCE_DETACH):
            # The real provider reads the VM's model before it updates it.
            self._calls.read_without_retry(
                cloud.name, "get vm", partial(self._request, "get vm", dict)
            )

        def send():
            self._checker.cloud_write_sent(change)
            return self._request(label, partial(cloud.start, change))

        return self._calls.write(cloud.name, label, send)

    def poll_operation(self, receipt):
        def poll():
            self._request("poll", dict)

        try:
            self._calls.read_without_retry(self._cloud.name, "poll", poll)
        except CloudError:
            return receipt
        return self._cloud.poll_operation(receipt)

    def _request(self, label, serve):
        return self._network.request(label, serve, CloudError, self._calls.timeout)
