"""The calls to EC2."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import partial
from typing import Any

import botocore.session
import msgspec
from botocore.config import Config

from cloud.aws import ids
from cloud.aws.calls import call_for
from cloud.aws.decode import PV_TAGS, EbsSnapshot, Instance, Volume
from cloud.aws.dialect import words
from cloud.aws.errors import DENIED, translated
from cloud.protocol import Access, Change, CloudError, Json, Reading, Receipt, Verb, Wanted
from cloud.snapshot_tags import FORMAT_TAG

_MOST_FILTER_VALUES = 200
_PAGE = 500
_WITNESSES = 5
_Lookup = Callable[[], list[Any]]


class Ec2:
    def __init__(self, access: Access) -> None:
        self._calls = access.calls
        self._now: datetime | None = None
        self._account = ""
        with translated():
            self._session = botocore.session.Session(profile=access.profile)
            regions = Counter(filter(None, map(ids.region_of, access.zones))).most_common(1)
            self._region = (
                access.region
                or (regions[0][0] if regions else None)
                or self._session.get_config_variable("region")
            )
            if not self._region:
                raise CloudError("nothing names the cluster's AWS region", "Pass --region.")
            # Our decoder reads timestamps many times faster than botocore's does.
            parsers = self._session.get_component("response_parser_factory")
            parsers.set_parser_defaults(timestamp_parser=str)
            self._ec2 = self._client("ec2")

    def identity(self) -> str:
        def ask() -> str:
            with translated():
                return str(self._client("sts").get_caller_identity()["Arn"])

        return self._calls.read("aws", "GetCallerIdentity", ask)

    def read(self, wanted: Wanted) -> Reading:
        witnesses = wanted.cluster_vms if wanted.everything else wanted.cluster_vms[:_WITNESSES]
        our_vms = {vm.id for vm in (*wanted.vms, *witnesses)}
        disk_ids = {disk.id for disk in wanted.disks | wanted.loose_disks}
        lookups = self._by("DescribeInstances", "instance-id", our_vms)
        if wanted.everything:
            lookups.append(partial(self._describe, "DescribeVolumes"))
        else:
            lookups += self._by("DescribeVolumes", "volume-id", disk_ids)
            for tag in PV_TAGS:
                lookups += self._by("DescribeVolumes", f"tag:{tag}", wanted.made_for)
        disks: dict[str, Volume] = {}
        vms: dict[str, Instance] = {}
        self._collect(lookups, disks, vms)
        # Ids are unique across AWS, so one of the cluster's proves the account and the region.
        proven = bool(our_vms & vms.keys()) or any(disk.id in disks for disk in wanted.disks)

        if wanted.disks_of_vms and not wanted.everything:
            ours = (vms[vm.id] for vm in wanted.vms if vm.id in vms)
            listed = {each.ebs.volume_id for vm in ours for each in vm.block_device_mappings} - {""}
            self._collect(self._by("DescribeVolumes", "volume-id", listed - disk_ids), disks, vms)
            disk_ids |= listed
        asked = (disks[disk] for disk in disk_ids & disks.keys())
        holders = {each.instance_id for disk in asked for each in disk.attachments} - {""}
        self._collect(self._by("DescribeInstances", "instance-id", holders - our_vms), disks, vms)

        reading = Reading(
            cloud="aws",
            account=self._account,
            region=self._region,
            time=self._now,
            proven=proven,
            disks=list(disks.values()),
            vms=list(vms.values()),
        )
        if proven:
            # A holder that a volume names and EC2 does not show is unknown, not gone.
            reading.absent = sorted((disk_ids - disks.keys()) | (our_vms - holders - vms.keys()))
        else:
            reading.unread = [
                f"these credentials see none of the cluster's instances or disks in {self._region}:"
                " they may be for another account or region. Check --profile and --region."
            ]
        if wanted.snapshots:
            tagged = [{"Name": "tag-key", "Values": [FORMAT_TAG]}]
            reading.snapshots = self._describe(
                "DescribeSnapshots", Filters=tagged, OwnerIds=["self"]
            )
        return reading

    def start(self, change: Change) -> Receipt:
        operation, params = call_for(change)
        try:
            reply = self._calls.write("aws", operation, partial(self._call, operation, params))
        except CloudError as error:
            # EC2's answer to a detach that is already under way, or already done.
            if change.verb is Verb.DETACH and error.code == "IncorrectState":
                return Receipt(error.request_id)
            raise
        return Receipt(reply["ResponseMetadata"].get("RequestId", ""))

    def follow(self, receipt: Receipt) -> Receipt | None:
        return None  # EC2 has no operations to follow: the next read shows the outcome.

    def missing_rights(self, change: Change) -> list[str]:
        operation, params = call_for(change)
        trial = partial(self._call, operation, {**params, "DryRun": True})
        try:
            self._calls.read("aws", f"{operation} (DryRun)", trial)
        except CloudError as error:
            if error.code in DENIED:
                return [f"ec2:{operation}"]
            if error.code != "DryRunOperation":
                raise
        return []

    def _client(self, service: str) -> Any:
        config = Config(
            connect_timeout=min(5, self._calls.timeout),
            read_timeout=self._calls.timeout,
            retries={"total_max_attempts": 1},  # A retry must follow a fresh read.
            user_agent_extra="volmedic",
        )
        return self._session.create_client(service, region_name=self._region, config=config)

    def _call(self, operation: str, params: Json) -> Json:
        with translated():
            reply: Json = getattr(self._ec2, words(operation, "_"))(**params)
        if date := reply["ResponseMetadata"]["HTTPHeaders"].get("date"):
            self._now = parsedate_to_datetime(date)
        return reply

    def _by(self, operation: str, name: str, values: Iterable[str]) -> list[_Lookup]:
        """By filter, since one unknown id in a list of ids fails the whole call."""
        ordered = sorted(values)
        return [
            partial(
                self._describe,
                operation,
                Filters=[{"Name": name, "Values": ordered[start : start + _MOST_FILTER_VALUES]}],
            )
            for start in range(0, len(ordered), _MOST_FILTER_VALUES)
        ]

    def _describe(self, operation: str, **params: Any) -> list[Any]:
        """Each page is cut down at once: botocore's dicts are most of a big scan's memory."""
        found: list[Any] = []
        params["MaxResults"] = _PAGE
        while True:
            page = self._calls.read("aws", operation, partial(self._call, operation, params))
            found += msgspec.convert(page.pop("Volumes", ()), list[Volume])
            found += msgspec.convert(page.pop("Snapshots", ()), list[EbsSnapshot])
            for reservation in page.pop("Reservations", ()):
                self._account = reservation.get("OwnerId", self._account)
                found += msgspec.convert(reservation["Instances"], list[Instance])
            if not page.get("NextToken"):
                return found
            params["NextToken"] = page["NextToken"]

    def _collect(
        self, lookups: list[_Lookup], disks: dict[str, Volume], vms: dict[str, Instance]
    ) -> None:
        for found in self._calls.each(lookups):
            for each in found:
                if isinstance(each, Volume):
                    disks[each.volume_id] = each
                else:
                    vms[each.instance_id] = each


connect = Ec2
