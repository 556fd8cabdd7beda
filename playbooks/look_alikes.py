"""It looks like a stuck disk, but no detach would help. Each of these gets advice, not steps.

- in-use-elsewhere: a live pod on another node has the disk. In a rolling update this never
  clears by itself: the old pod stays until the new one is Ready.

- unmount-stuck: a Ready node lists the disk as in use, with no pod for it. It may be mounted.

- unexplained: a pod or a claim waits, and no playbook knows why. That is never called healthy.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from cloud.dialects import DIALECTS, dialect_for
from k8s.model import Claim, Pod
from playbooks import evidence
from playbooks.findings import Advice, Code, Finding, Severity, about
from playbooks.inventory import Chain
from playbooks.site import Site
from playbooks.steps.waits import WaitOut
from playbooks.survey import Survey
from playbooks.target import Kind
from playbooks.text import listing


def findings(survey: Survey) -> Iterator[Finding]:
    if not survey.knows_use:
        return
    for chain in survey.chains:
        yield from _kept_by_a_kubelet(survey, chain)


def _finding(
    survey: Survey, chain: Chain, code: Code, summary: str, advice: Advice, **more: Any
) -> Finding:
    waits = any(pod.waiting for pod in chain.pods)
    fields = {
        "severity": Severity.CRITICAL if waits else Severity.WARNING,
        "evidence": evidence.for_chain(survey, chain),
        **about(chain),
        **more,
    }
    return Finding(code=code, summary=summary, advice=advice, **fields)


def _in_progress(chain: Chain, young: bool) -> dict[str, Any]:
    steps = (WaitOut(chain.disk, _still_young),)
    return {"severity": Severity.INFO, "steps": steps} if young else {}


def _still_young(survey: Survey, chain: Chain) -> bool:
    return any(pod.waiting and _is_moving(survey, chain, pod) for pod in chain.pods)


def _is_moving(survey: Survey, chain: Chain, pod: Pod) -> bool:
    """A pod that has waited long may have had its attach asked for only just now."""
    site = survey.site_on(chain, pod.node) if pod.node else None
    asked = site.attachment.metadata.creation_timestamp if site and site.attachment else None
    since = max(filter(None, (pod.waiting_since, asked)), default=None)
    return not (site and site.served) and survey.is_young(since, chain.disk.cloud)


def _kept_by_a_kubelet(survey: Survey, chain: Chain) -> Iterator[Finding]:
    for site in survey.sites(chain):
        if not site.attended:
            continue
        elsewhere = [pod for pod in chain.waiters if pod.node != site.name]
        has_it = site.believed_attached or any(pod.mounted for pod in site.users)
        if site.users and has_it and elsewhere and chain.exclusive:
            yield _in_use_elsewhere(survey, chain, site, elsewhere)
        elif site.in_use and not site.users:
            yield _unmount_stuck(survey, chain, site)


def _in_use_elsewhere(survey: Survey, chain: Chain, site: Site, waiters: list[Pod]) -> Finding:
    user, waiter = site.users[0], waiters[0]
    kubectl = ("-n", user.namespace)
    leaving = all(pod.deleting for pod in site.users)
    deadline = user.metadata.deletion_timestamp
    if leaving and deadline:
        advice = Advice(
            f"{user.key} is shutting down, and is killed at {evidence.clock(deadline)} at the "
            "latest. Kubernetes then moves the disk by itself.",
            (survey.kubectl(*kubectl, "get", "pod", user.name, "--watch"),),
        )
    elif deployment := _rolling_update(user, waiter):
        recreate = '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'
        advice = Advice(
            f"Deployment {deployment} is in a rolling update that never ends: the old pod stays "
            "until the new one is Ready, and the new one needs its disk. Make it stop the old "
            "pod first, now and in future:",
            (survey.kubectl(*kubectl, "patch", "deployment", deployment, "-p", recreate),),
        )
    else:
        advice = Advice(
            f"The disk serves one node at a time. Run {waiter.key} on {site.label} too, give it a "
            f"claim of its own, or stop {user.key} if it is the one that should go:",
            (survey.kubectl(*kubectl, "delete", "pod", user.name),),
        )
    summary = f"{user.key} on {site.label} is using {chain.disk.name}{evidence.who_waits(chain)}"
    young = _in_progress(chain, leaving and _is_moving(survey, chain, waiter))
    return _finding(survey, chain, Code.IN_USE_ELSEWHERE, summary, advice, node=site.name, **young)


def _rolling_update(old: Pod, new: Pod) -> str | None:
    """The Deployment, where the two pods belong to two of its ReplicaSets."""
    owners = [pod.controller for pod in (old, new)]
    sets = {owner.name for owner in owners if owner and owner.kind == "ReplicaSet"}
    deployments = {name.rpartition("-")[0] for name in sets}
    return deployments.pop() if len(sets) == 2 and len(deployments) == 1 else None


def _unmount_stuck(survey: Survey, chain: Chain, site: Site) -> Finding:
    node = site.label
    advice = Advice(
        f'It may really be mounted. Look for "UnmountDevice failed" in the kubelet\'s log on '
        f"{node}, check that the CSI driver's pod runs there, and then restart that kubelet.",
        (survey.kubectl("get", "pods", "-A", f"--field-selector=spec.nodeName={node}"),),
    )
    summary = f"{node} lists {chain.disk.name} as in use, with no pod for it"
    summary += evidence.who_waits(chain)
    young = _in_progress(chain, _still_young(survey, chain))
    return _finding(survey, chain, Code.UNMOUNT_STUCK, summary, advice, node=node, **young)


def unexplained(survey: Survey, found: Sequence[Finding]) -> Iterator[Finding]:
    """A pod that waits is never reported as healthy."""
    explained = {pod for finding in found for pod in finding.explains}
    for chain in survey.chains:
        pods = [pod for pod in chain.pods if pod.waiting and pod.key not in explained]
        if not pods:
            continue
        pod, names = pods[0], listing(each.key for each in pods)
        site = survey.site_on(chain, pod.node) if pod.node else None
        more: dict[str, Any] = {}
        if site and site.served and not mount_errors(survey, chain, site, pod):
            summary = f"{names} has its disk in both views, and has not started yet"
            more = {"severity": Severity.INFO}
        elif (why := pod.condition("PodScheduled").message) and "volume" not in why.lower():
            summary = f"{names} has no node, for a reason that is not its disk"
            more = {"severity": Severity.INFO}
        elif _is_moving(survey, chain, pod):
            summary = f"In progress: {names} has waited{survey.lasting(pod.waiting_since)} so far"
            more = _in_progress(chain, True)
        else:
            lasting = survey.lasting(pod.waiting_since)
            summary = f"{names} has waited{lasting} for {chain.disk.name}; no playbook knows why"
        advice = _describe(survey, "pod", pod)
        yield _finding(survey, chain, Code.UNEXPLAINED, summary, advice, **more)
    yield from _unbound(survey, {finding.pvc for finding in found})
    yield from _without_claim(survey)


def attached_at(survey: Survey, chain: Chain, site: Site) -> datetime | None:
    times = [link.attached_at for link in survey.links(chain.disk, site.vm)]
    times.append(site.attachment.metadata.creation_timestamp if site.attachment else None)
    return max(filter(None, times), default=None)


def mount_errors(survey: Survey, chain: Chain, site: Site, pod: Pod) -> list[str]:
    """Since the attach: those from before it only said that the disk had not come."""
    attached = attached_at(survey, chain, site)
    return [
        event.message
        for event in survey.inventory.events_of(pod)
        if event.reason in ("FailedMount", "FailedMapVolume")
        and not (attached and event.last_seen and event.last_seen < attached)
    ]


def _unbound(survey: Survey, explained: set[str | None]) -> Iterator[Finding]:
    inventory = survey.inventory
    for claim in survey.claims:
        if claim.key in explained or claim.key in inventory.by_claim or not inventory.is_due(claim):
            continue
        provisioner, lost = inventory.provisioner_of(claim), claim.spec.volume_name
        dialect = dialect_for(provisioner)
        pods = [pod.key for pod in inventory.pods_of(claim) if pod.waiting]
        ours = dialect or survey.target.named or (pods and not provisioner)
        if lost in inventory.pvs or not ours or not survey.knows_use:
            continue
        made = claim.metadata.creation_timestamp
        young = not lost and survey.is_young(
            made, dialect.name if dialect else next(iter(DIALECTS))
        )
        state = (
            f"names the PV {lost}, which is gone"
            if lost
            else f"has had no disk{survey.lasting(made)}"
        )
        yield Finding(
            code=Code.UNEXPLAINED,
            severity=Severity.INFO if young else Severity.CRITICAL if pods else Severity.WARNING,
            summary=f"{'In progress: ' * young}{claim.key} {state}",
            pvc=claim.key,
            evidence=evidence.for_claim(survey, claim),
            advice=_describe(survey, "pvc", claim),
        )


def _without_claim(survey: Survey) -> Iterator[Finding]:
    inventory, target = survey.inventory, survey.target
    for pod in inventory.pods.values() if survey.knows_use else ():
        scanned = not target.named and target.namespace in ("", pod.namespace)
        if pod.waiting and (scanned or (target.kind, target.key) == (Kind.POD, pod.key)):
            for key in (each for each in pod.claims if each not in inventory.claims):
                young = survey.is_young(pod.waiting_since, next(iter(DIALECTS)))
                yield Finding(
                    code=Code.UNEXPLAINED,
                    severity=Severity.INFO if young else Severity.CRITICAL,
                    summary=f"{pod.key} waits for the claim {key}, which does not exist",
                    subject=f"{pod.key} {key}",
                    advice=_describe(survey, "pod", pod),
                )


def _describe(survey: Survey, kind: str, item: Pod | Claim) -> Advice:
    return Advice(
        "Start from the evidence, its events and the CSI driver's log.",
        (survey.kubectl("-n", item.namespace, "describe", kind, item.name),),
    )
