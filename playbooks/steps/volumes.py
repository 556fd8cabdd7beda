"""Steps that snapshot, delete and restore a disk."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass

from cloud import snapshot_tags
from cloud.dialects import DIALECTS
from cloud.model import Disk, Ref, Snapshot, SnapshotState
from cloud.protocol import Change, Verb
from playbooks.ownership import Kin, snapshot_for
from playbooks.policy import Permission
from playbooks.steps.base import CloudStep, Progress, done_if
from playbooks.survey import Survey
from playbooks.text import shell

_PERMISSIONS = {
    Kin.DUPLICATE: (Permission.DELETE_VOLUME,),
    Kin.ORPHAN: (Permission.DELETE_ORPHAN,),
    Kin.UNPROVEN_ORPHAN: (Permission.DELETE_ORPHAN, Permission.UNPROVEN_OWNER),
}


def _name_for(*parts: str) -> str:
    return "volmedic-" + hashlib.sha256("/".join(parts).encode()).hexdigest()[:24]


class DiskStep(CloudStep):
    reads_snapshots = True

    @property
    @abstractmethod
    def ref(self) -> Ref: ...

    @property
    def cloud(self) -> str:
        return self.ref.cloud

    @property
    def target(self) -> str:
        return self.ref.id

    @property
    def name(self) -> str:
        return self.ref.name

    @property
    def locks(self) -> tuple[str, ...]:
        return (self.ref.key,)

    @property
    def reads(self) -> tuple[Ref, ...]:
        return (self.ref,)


@dataclass(frozen=True)
class TowardsDeletion(DiskStep):
    disk: Disk
    kin: Kin

    @property
    def ref(self) -> Ref:
        return self.disk.ref

    @property
    def facts(self) -> dict[str, str]:
        return {
            "disk uid": self.disk.unique_id,
            "made": str(self.disk.created),
            "kind": self.kin.value,
        }

    def snapshot(self, survey: Survey) -> Snapshot | None:
        return snapshot_for(survey, survey.disk(self.ref) or self.disk)


@dataclass(frozen=True)
class TakeSnapshot(TowardsDeletion):
    action = "snapshot"
    creates = True
    outlives_timeout = True
    judged_while_pending = True  # A disk that is used meanwhile is no longer in its snapshot.

    def change(self, survey: Survey) -> Change:
        disk, run = survey.disk(self.ref) or self.disk, survey.policy.run
        tags = snapshot_tags.tags_for(disk, run)
        name = _name_for(run, self.ref.key)
        return Change(
            Verb.SNAPSHOT, disks=(self.ref,), name=name, tags=tags, settings=disk.settings
        )

    def progress(self, survey: Survey) -> Progress:
        if snapshot := self.snapshot(survey):
            return done_if(snapshot.state is SnapshotState.COMPLETE, Progress.PENDING)
        return done_if(survey.is_gone(self.ref))

    def failure(self, survey: Survey) -> str | None:
        for each in survey.view(self.ref).snapshots or ():
            ours = (
                each.disk == self.ref and each.tags.get(snapshot_tags.RUN_TAG) == survey.policy.run
            )
            if ours and each.state is SnapshotState.FAILED:
                return f"the snapshot {each.id} failed, so the disk is kept"
        return None

    def describe(self, survey: Survey) -> str:
        return f"Snapshot {self.name}, unless a recent snapshot serves, and see it complete."


@dataclass(frozen=True)
class TagSnapshot(TowardsDeletion):
    """So that `undo` of this run finds a snapshot that an earlier run took."""

    action = "tag-snapshot"

    def change(self, survey: Survey) -> Change:
        tags = {snapshot_tags.DELETED_BY_TAG: survey.policy.run}
        return Change(Verb.TAG_SNAPSHOT, snapshot=self.snapshot(survey), tags=tags)

    def progress(self, survey: Survey) -> Progress:
        snapshot = self.snapshot(survey)
        if snapshot is None:  # Unread, the earlier step's snapshot may still need its tag.
            return done_if(survey.disk(self.ref) or survey.is_gone(self.ref))
        return done_if(survey.policy.run in snapshot_tags.runs_of(snapshot))

    def command(self, survey: Survey) -> str | None:
        return super().command(survey) if self.snapshot(survey) else None

    def describe(self, survey: Survey) -> str:
        return "If the snapshot is an earlier run's, tag it with this run too."


@dataclass(frozen=True)
class DeleteDisk(TowardsDeletion):
    action = "delete-volume"

    @property
    def needs(self) -> tuple[Permission, ...]:
        return _PERMISSIONS[self.kin]

    def change(self, survey: Survey) -> Change:
        return Change(Verb.DELETE, disks=(self.ref,))

    def progress(self, survey: Survey) -> Progress:
        disk = survey.disk(self.ref)
        return done_if(
            survey.is_gone(self.ref), Progress.PENDING if disk and disk.leaving else Progress.DUE
        )

    def describe(self, survey: Survey) -> str:
        return f"Read every PV and pod again, then delete {self.name} ({self.disk.size_gib} GiB)."

    def risk(self, survey: Survey) -> str | None:
        kept = " Tags do not record Retain: it may be data that someone kept on purpose."
        return "Only its snapshot can bring it back." + kept * (self.kin is not Kin.DUPLICATE)

    def prior(self, survey: Survey) -> dict[str, str]:
        snapshot = self.snapshot(survey)
        return {"snapshot": snapshot.id if snapshot else ""}

    def aftercare(self, survey: Survey) -> str | None:
        snapshot = snapshot_for(survey, self.disk)
        if snapshot is None or not survey.is_gone(self.ref):
            return None
        drop = shell(*DIALECTS[self.cloud].delete_snapshot(snapshot, survey.view(self.ref).region))
        return (
            f"{self.name} is deleted; `volmedic undo {survey.policy.run}` brings it back. Its "
            f"snapshot costs money until you drop it: `{drop}`"
        )


@dataclass(frozen=True)
class RestoreDisk(DiskStep):
    action = "restore-volume"
    creates = True
    snapshot: Snapshot

    @property
    def ref(self) -> Ref:
        return self.snapshot.disk

    def restored(self, survey: Survey) -> Disk | None:
        copies = (
            disk
            for disk in survey.view(self.ref).disks.values()
            if snapshot_tags.RESTORED_TAG in disk.tags and not disk.leaving
        )
        return next((d for d in copies if DIALECTS[self.cloud].is_copy_of(d, self.snapshot)), None)

    def change(self, survey: Survey) -> Change:
        return Change(
            Verb.RESTORE,
            snapshot=self.snapshot,
            name=_name_for(survey.policy.run, self.snapshot.id),
            tags=snapshot_tags.disk_tags(self.snapshot),
            settings=snapshot_tags.disk_settings(self.snapshot) or {},
        )

    def progress(self, survey: Survey) -> Progress:
        disk = self.restored(survey)
        if disk is None:
            return Progress.DUE
        return done_if(disk.free or disk.links, Progress.PENDING)

    def describe(self, survey: Survey) -> str:
        return f"Make {self.name} again from its snapshot, with its zone, type, size, key and tags."

    def aftercare(self, survey: Survey) -> str | None:
        disk = self.restored(survey)
        return f"{self.name} is back, as {disk.ref.id}" if disk else None
