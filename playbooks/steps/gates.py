"""Steps that rewrite a manifest or a spec, and see the controller manager come back."""

from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from k8s.gates.document import Settings
from k8s.gates.files import GateFile, digest
from k8s.gates.flags import spelt
from k8s.gates.lifetimes import Gates
from playbooks import control_plane
from playbooks.policy import Permission
from playbooks.steps.base import Progress, Step, Wait, done_if
from playbooks.survey import Survey
from playbooks.text import shell

_STEADY_FOR = timedelta(seconds=3)  # A pod with no readiness probe is Ready until it exits.
_CRASHING = ("CrashLoopBackOff", "Error", "RunContainerError", "CreateContainerError")


@dataclass(frozen=True)
class WriteGates(Step):
    action = "write-gates"
    file: GateFile
    new: bytes
    node: str | None = None  # whose controller manager it restarts

    @cached_property
    def after(self) -> GateFile:
        return replace(self.file, content=self.new)

    @property
    def changes(self) -> dict[str, bool | None]:
        old, new = self.file.settings.gates, self.after.settings.gates
        return {
            name: new.get(name)
            for name in {**old, **new}
            if (name in old, old.get(name)) != (name in new, new.get(name))
        }

    @property
    def target(self) -> str:
        return str(self.file.location)

    @property
    def name(self) -> str:
        return self.node or self.file.location.host or self.file.location.path.rsplit("/", 1)[-1]

    @property
    def where(self) -> str:
        return self.node or ""

    @property
    def needs(self) -> tuple[Permission, ...]:
        return (Permission.RESTART_CONTROL_PLANE,) if self.file.location.is_manifest else ()

    @property
    def locks(self) -> tuple[str, ...]:
        return ("control-plane" if self.node else self.target,)

    @property
    def facts(self) -> dict[str, str]:
        return {"file's hash": digest(self.file.content), "new hash": digest(self.new)}

    def current(self, survey: Survey) -> GateFile | None:
        return next((each for each in survey.files if each.location == self.file.location), None)

    def progress(self, survey: Survey) -> Progress:
        current = self.current(survey)
        return done_if(current and current.content == self.new)

    def describe(self, survey: Survey) -> str:
        words = (f"unset {n}" if v is None else f"{n}={spelt(v)}" for n, v in self.changes.items())
        restart = ", which restarts its controller manager" * self.file.location.is_manifest
        return f"Rewrite {self.target} ({', '.join(words)}){restart}."

    def command(self, survey: Survey) -> str | None:
        location = self.file.location
        # No editor: its swap or backup file in that directory would be a rival manifest.
        patch = [
            "patch",
            "--no-backup-if-mismatch",
            "--reject-file=-",
            "--follow-symlinks",
            location.path,
        ]
        words = ["ssh", location.host, shell("sudo", *patch)] if location.host else patch
        return f"{shell(*words)} < this.diff"

    def detail(self) -> str | None:
        return self.file.diff(self.new)

    def risk(self, survey: Survey) -> str | None:
        return f"Mind that {control_plane.exposure(survey)}." if self.needs else None

    def prior(self, survey: Survey) -> dict[str, str]:
        location = self.file.location
        kind = "manifest" if location.is_manifest else "spec"
        hashes = {"before": digest(self.file.content), "after": digest(self.new)}
        return {"host": location.host or "", "path": location.path, "kind": kind, **hashes}

    def aftercare(self, survey: Survey) -> str | None:
        if self.progress(survey) is not Progress.DONE:
            return None
        path, settings = self.file.location.path, self.file.settings
        if self.file.location.is_manifest:
            lasting = any(not each.location.is_manifest for each in survey.files)
            return (
                None
                if lasting
                else (
                    "The next upgrade or host replacement undoes an edit of a manifest alone. Make "
                    "it last: the same command with --spec FILE."
                )
            )
        how, commands = _to_apply(settings, path)
        line = " && ".join(shell(settings.tool.lower(), *each) for each in commands)
        return f"{path} does nothing until it is applied{how}: `{line}`"


def _to_apply(settings: Settings, path: str) -> tuple[str, list[tuple[str, ...]]]:
    if settings.tool == "kops":
        cluster = ("cluster", *(("--name", settings.name) if settings.name else ()), "--yes")
        return "", [("replace", "-f", path), ("update", *cluster), ("rolling-update", *cluster)]
    if settings.tool == "KubeOne":
        return " with KubeOne 1.8 or later", [("apply", "--manifest", path, "--force-upgrade")]
    # Upgrades read the uploaded copy, not the file.
    phases = (("control-plane", "controller-manager"), ("upload-config", "kubeadm"))
    commands: list[tuple[str, ...]] = [
        ("init", "phase", *each, "--config", path) for each in phases
    ]
    return " on each control-plane host, standbys first", commands


@dataclass(frozen=True)
class RollBack(WriteGates):
    action = "roll-back"

    def aftercare(self, survey: Survey) -> str | None:
        restored = self.progress(survey) is Progress.DONE
        return f"{self.target} is back as it was." if restored else None


@dataclass(frozen=True)
class AwaitManager(Wait):
    action = "wait-for-controller-manager"
    node: str
    gates: Gates
    written: WriteGates | None = None
    replaces: str = ""  # the uid of the pod from before the write

    @property
    def target(self) -> str:
        return self.node

    @property
    def rollback(self) -> Step | None:
        write = self.written
        return RollBack(write.after, write.file.content, self.node) if write else None

    def _new(self, survey: Survey) -> control_plane.Manager | None:
        there = (each for each in control_plane.managers(survey) if each.pod.node == self.node)
        return next(
            (e for e in there if e.gates == self.gates and e.pod.uid != self.replaces), None
        )

    def progress(self, survey: Survey) -> Progress:
        manager = self._new(survey)
        since = manager.pod.condition("Ready").last_transition_time if manager else None
        steady = since is None or survey.age(since) >= _STEADY_FOR
        return done_if(manager and manager.pod.ready and steady, Progress.PENDING)

    def failure(self, survey: Survey) -> str | None:
        manager = self._new(survey)
        for status in manager.pod.status.container_statuses if manager else ():
            if status.state.waiting and status.state.waiting.reason in _CRASHING:
                return f"the new pod on {self.node} does not start ({status.state.waiting.reason})"
        return None

    def gives_up_after(self, survey: Survey) -> timedelta | None:
        return timedelta(minutes=5) if self.written else None

    def describe(self, survey: Survey) -> str:
        fallback = " If it is not, put the old file back and stop." * bool(self.written)
        return f"See the new pod on {self.node} Ready with these gates.{fallback}"

    def command(self, survey: Survey) -> str | None:
        there = f"--field-selector=spec.nodeName={self.node}"
        return survey.kubectl("-n", "kube-system", "get", "pods", there, "--watch")
