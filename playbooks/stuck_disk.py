"""A disk is held where no pod needs it, or Kubernetes and the cloud disagree on where it is.

For each machine that either side ties to the disk:

1. The node does not answer, and a pod or its volumesInUse still claims the disk. Stop its VM
   if it runs. Force-delete the pod and release its disks, then go on as in 2.

2. The cloud holds the disk, and no pod there wants it. Ask for an ordinary detach, give it
   its grace, and only then force it.

3. An attach does not end. Detach, so that Kubernetes tries afresh.

4. The cloud has let go, and a VolumeAttachment lingers. Remove it; if the driver does not
   let go, remove its finalizer.

5. Kubernetes says attached, and the cloud does not. Recreate the pod and the attachment.

The repair is done when the waiting pod's node has the disk in both views.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from cloud.dialects import dialect_for
from cloud.model import Hold
from k8s.model import Attachment, Pod
from playbooks import evidence
from playbooks.findings import Advice, Code, Evidence, Finding, Severity, about
from playbooks.inventory import Chain
from playbooks.lost_disk import suspects
from playbooks.site import Site
from playbooks.steps.base import Place, Step
from playbooks.steps.cluster import (
    DeletePod,
    ForceDeletePod,
    ReleaseDisks,
    RemoveAttachment,
    RemoveFinalizer,
)
from playbooks.steps.machines import Detach, ForceDetach, StopInstance
from playbooks.steps.waits import AwaitAttachment, AwaitSuccessor, WaitOut
from playbooks.survey import Survey
from playbooks.text import listing, span

_KUBERNETES_WAITS = timedelta(minutes=6)


@dataclass(frozen=True)
class _Trouble:
    code: Code
    summary: str
    steps: tuple[Step, ...] = ()
    advice: Advice | None = None
    critical: bool = False  # even with no pod waiting yet


def findings(survey: Survey) -> Iterator[Finding]:
    if not survey.knows_use:
        return
    for chain in survey.chains:
        yield from _examine(survey, chain)
    for attachment in survey.attachments_without_pv:
        yield _without_pv(survey, attachment)


def _examine(survey: Survey, chain: Chain) -> Iterator[Finding]:
    for site in survey.sites(chain):
        if (trouble := _trouble(survey, chain, site)) is None:
            continue
        since = _since(survey, chain, site)
        finding = Finding(
            code=trouble.code,
            severity=Severity.CRITICAL if chain.waiters or trouble.critical else Severity.WARNING,
            summary=trouble.summary + evidence.who_waits(chain),
            node=site.name,
            subject="" if site.name else site.label,
            evidence=evidence.for_chain(survey, chain),
            advice=trouble.advice,
            steps=trouble.steps,
            **about(chain),
        )
        if not site.power.fenced and survey.is_young(since, chain.disk.cloud):
            limit = span(survey.stuck_after(chain.disk.cloud))
            finding = replace(
                finding,
                severity=Severity.INFO,
                summary=f"In progress, and not stuck until {limit}: {finding.summary}",
                steps=(WaitOut(chain.disk, _still_young),),
            )
        yield finding


def _still_young(survey: Survey, chain: Chain) -> bool:
    return any(each.severity is Severity.INFO for each in _examine(survey, chain))


def _trouble(survey: Survey, chain: Chain, site: Site) -> _Trouble | None:
    claimed = bool(site.pods or site.in_use)
    if site.hold is Hold.UNKNOWN:
        return _by_kubernetes_alone(survey, chain, site)
    if survey.is_gone(chain.disk) and (site.hold.held or site.users):
        return None  # vm-failed, or volume-missing
    if claimed and not site.attended:
        only_listed = chain.in_tree and site.listed and site.attachment is None
        if site.pods or site.hold.held or only_listed:
            return _unanswering(survey, chain, site) if site.occupied or site.in_use else None
        # With no pod and no disk there, the attachment is all that is in the way.
        return _lingering(survey, chain, site) if site.attachment else None
    if site.users:
        return _wanted_here(survey, chain, site)
    if site.in_use:
        return None  # unmount-stuck
    if site.hold.held:
        return _held(survey, chain, site)
    return _lingering(survey, chain, site) if site.attachment else None


def _unanswering(survey: Survey, chain: Chain, site: Site) -> _Trouble:
    disk, place = chain.disk, Place.of(survey, site)
    code = Code.STUCK_ATTACHMENT if site.hold.held else Code.STALE_ATTACHMENT
    summary = f"{disk.name} is kept by {site.label}, which does not answer (its VM is {site.power})"
    if bare := [pod for pod in site.pods if not pod.deleting and not _has_successor(pod)]:
        return _Trouble(code, summary, advice=_recreate_by_hand(survey, bare), critical=True)
    steps = _fence(survey, site)
    steps += [ForceDeletePod(place, disk, pod) for pod in site.pods]
    if site.node:
        others = (each.disk for pod in site.pods for each in survey.inventory.chains_of(pod))
        steps.append(ReleaseDisks(place, disk, tuple(dict.fromkeys([disk, *others]))))
    steps += [*_detach(survey, chain, site), *_remove(survey, chain, site)]
    if any(_has_successor(pod) for pod in site.pods):
        steps.append(AwaitSuccessor(disk))
    return _Trouble(
        code,
        summary,
        (*steps, AwaitAttachment(disk)),
        _by_itself(survey, chain, site),
        bool(site.pods),
    )


def _held(survey: Survey, chain: Chain, site: Site) -> _Trouble | None:
    disk = survey.disk(chain.disk)
    if disk and disk.shared and site.name is None and site.hold is Hold.ATTACHED:
        return None  # Sharing it with other machines is what it is for.
    if site.hold is Hold.ATTACHED:
        whose = "where no pod needs it" if site.name else "which is no node of this cluster"
        summary = f"{chain.disk.name} is attached to {site.label}, {whose}"
    else:
        summary = _unending(survey, chain, site)
    steps = [*_fence(survey, site), *_detach(survey, chain, site), *_remove(survey, chain, site)]
    return _Trouble(Code.STUCK_ATTACHMENT, summary, (*steps, AwaitAttachment(chain.disk)))


def _wanted_here(survey: Survey, chain: Chain, site: Site) -> _Trouble | None:
    if site.hold is Hold.ATTACHED:
        return None
    running = any(pod.mounted for pod in site.users)
    if site.hold in (Hold.DETACHED, Hold.ATTACHING) and site.believed_attached:
        return _phantom(survey, chain, site)
    if site.hold is Hold.ATTACHING and running:
        return _phantom(survey, chain, site)
    if site.hold.held:
        steps = (*_detach(survey, chain, site), AwaitAttachment(chain.disk))
        return _Trouble(Code.STUCK_ATTACHMENT, _unending(survey, chain, site), steps, critical=True)
    if site.attachment and site.attachment.deleting:
        return _lingering(survey, chain, site)
    return None


def _phantom(survey: Survey, chain: Chain, site: Site) -> _Trouble:
    disk, place = chain.disk, Place.of(survey, site)
    summary = f"Kubernetes says that {site.label} has {disk.name}, and the cloud says not"
    if bare := [pod for pod in site.users if not _has_successor(pod)]:
        advice = _recreate_by_hand(survey, bare)
        return _Trouble(Code.PHANTOM_ATTACHMENT, summary, advice=advice, critical=True)
    steps = (
        *(DeletePod(place, disk, pod) for pod in site.users),
        *_detach(survey, chain, site),
        *_remove(survey, chain, site),
        AwaitSuccessor(disk),
        AwaitAttachment(disk),
    )
    gates = Advice(
        "This is an in-tree volume. If it was detached when a controller manager restarted, "
        "the migration gates are the likely cause: see the feature-gates playbook.",
        ("volmedic gates show",),
    )
    return _Trouble(Code.PHANTOM_ATTACHMENT, summary, steps, gates if chain.in_tree else None, True)


def _lingering(survey: Survey, chain: Chain, site: Site) -> _Trouble:
    summary = f"{chain.disk.name} has left {site.label}, but its VolumeAttachment remains"
    steps = (*_remove(survey, chain, site), AwaitAttachment(chain.disk))
    return _Trouble(Code.STALE_ATTACHMENT, summary, steps, _by_itself(survey, chain, site))


def _by_kubernetes_alone(survey: Survey, chain: Chain, site: Site) -> _Trouble | None:
    if site.attachment and site.attachment.deleting:
        summary = _unending(survey, chain, replace(site, hold=Hold.DETACHING))
    elif site.occupied and not site.attended:
        summary = f"{chain.disk.name} is kept by {site.label}, which does not answer"
    else:
        return None
    advice = Advice("No repair is safe until the cloud's side can be read.", ("volmedic doctor",))
    return _Trouble(Code.STUCK_ATTACHMENT, summary, advice=advice, critical=bool(site.pods))


def _without_pv(survey: Survey, attachment: Attachment) -> Finding:
    site, candidates = survey.site_without_pv(attachment), suspects(survey, attachment)
    place, dialect = Place.of(survey, site), dialect_for(attachment.spec.attacher)
    if candidates:
        fact = f"{listing(disk.name for disk in candidates)} may be its disk, and is still held"
    elif candidates is None:
        fact = f"the VM of {site.label} could not be read"
    else:
        fact = f"the VM of {site.label} is gone, or each of its disks is accounted for"
    return Finding(
        code=Code.STALE_ATTACHMENT,
        severity=Severity.WARNING,
        summary=f"A VolumeAttachment on {site.label} outlived its PV, {attachment.pv}",
        pv=attachment.pv,
        node=site.name,
        evidence=(
            Evidence(evidence.KUBERNETES, evidence.for_attachment(attachment)),
            Evidence(dialect.source if dialect else "cloud", fact),
        ),
        steps=(RemoveAttachment(place, None, attachment), RemoveFinalizer(place, None, attachment)),
    )


def _by_itself(survey: Survey, chain: Chain, site: Site) -> Advice | None:
    """Kubernetes' own timer runs only once no pod on the silent node wants the disk."""
    if site.attended or (site.attachment and site.attachment.deleting):
        return None
    if site.pods:
        return Advice("Kubernetes will not clear this by itself while the pod object stands.")
    since = chain.waited_since
    if since is None or survey.age(since) > _KUBERNETES_WAITS:
        return None
    when = evidence.clock(since + _KUBERNETES_WAITS)
    return Advice(
        f"Unless its six-minute timer is off, Kubernetes lets go by itself at about {when}."
    )


def _fence(survey: Survey, site: Site) -> list[Step]:
    """Where this gives nothing and the VM runs, rule 2 asks for `unfenced`."""
    if site.attended or site.power.fenced or survey.policy.skip_fencing or site.node is None:
        return []
    if survey.inventory.is_control_plane(site.node.name):
        return []
    return [StopInstance(Place.of(survey, site))]


def _detach(survey: Survey, chain: Chain, site: Site) -> list[Step]:
    if not site.hold.held:
        return []
    restart = site.hold is Hold.ATTACHING and site.attended and bool(site.users)
    facts = (Place.of(survey, site), chain.disk, restart, _attach_began(survey, chain, site))
    return [Detach(*facts), ForceDetach(*facts)]


def _remove(survey: Survey, chain: Chain, site: Site) -> list[Step]:
    if site.attachment is None:
        return []
    facts = (Place.of(survey, site), chain.disk, site.attachment)
    return [RemoveAttachment(*facts), RemoveFinalizer(*facts)]


def _unending(survey: Survey, chain: Chain, site: Site) -> str:
    doing = {Hold.ATTACHING: "attaching to", Hold.BUSY: "busy on"}.get(site.hold, "detaching from")
    lasting = survey.lasting(_since(survey, chain, site))
    return f"{chain.disk.name} has been {doing} {site.label}{lasting}"


def _attach_began(survey: Survey, chain: Chain, site: Site) -> datetime | None:
    links = survey.links(chain.disk, site.vm)
    return next((link.attached_at for link in links if link.attached_at), None)


def _since(survey: Survey, chain: Chain, site: Site) -> datetime | None:
    """When the trouble began, by the best record there is. EC2 dates no detach."""
    metadata = site.attachment.metadata if site.attachment else None
    made = metadata.creation_timestamp if metadata else None
    waited = chain.waited_since
    if metadata and metadata.deletion_timestamp:
        return metadata.deletion_timestamp
    if site.node and not site.responsive:
        lease = survey.inventory.heartbeat_of(site.node.name)
        return lease.spec.renew_time if lease else site.node.readiness.last_transition_time
    vm = survey.vm(site.vm)
    updating = vm.updating_since if vm else None
    if site.hold is Hold.ATTACHING or site.users:
        return _attach_began(survey, chain, site) or made or waited or updating
    return waited or updating or _attach_began(survey, chain, site) or made


def _has_successor(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind != "Node"


def _recreate_by_hand(survey: Survey, pods: list[Pod]) -> Advice:
    return Advice(
        f"No controller would recreate {listing(pod.key for pod in pods)}, so it is not deleted "
        "for you. Save its spec, delete it, run fix again, and then create it anew.",
        tuple(
            survey.kubectl("-n", pod.namespace, *words)
            for pod in pods
            for words in (
                ("get", "pod", pod.name, "-o", "yaml"),
                ("delete", "pod", pod.name, "--wait=false"),
            )
        ),
    )
