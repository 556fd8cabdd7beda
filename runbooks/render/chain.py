"""Draws a volume's chain from pod to VM, and marks where the two views part."""

from collections.abc import Iterator

from cloud.model import Hold
from playbooks.evidence import doing
from playbooks.inventory import Chain
from playbooks.site import Site
from playbooks.survey import Survey
from playbooks.text import listing
from runbooks.terminal import Line


def draw(survey: Survey, chain: Chain) -> Iterator[Line]:
    pods = [pod for pod in chain.pods if not pod.finished]
    disk = survey.disk(chain.disk)
    state = disk.state if disk else "gone" if survey.is_gone(chain.disk) else "unknown"
    sites = survey.sites(chain)
    rows = [
        ("pod", listing(f"{p.key} {doing(p)} on {p.node or 'no node'}" for p in pods) or "none"),
        ("> claim", listing(claim.key for claim in chain.claims) or "none"),
        ("> PV", listing(pv.name for pv in chain.pvs) or "none (inline)"),
        *(("> attachment", _by_kubernetes(site)) for site in sites if site.name),
        ("> disk", f"{chain.disk.name}: {state}"),
    ]
    for label, text in rows:
        yield Line(text, f"  {label:<14}", label_style="dim")
    for site in sites:
        if site.vm:
            text = f"{site.vm.name} ({site.name or 'no node'}): {site.power}, disk {site.hold}"
            yield Line(text, f"  {'> VM':<14}", label_style="dim")
        if parting := _parting(site):
            yield Line(f"^ the views part: {parting}", " " * 16, "bold red")


def _by_kubernetes(site: Site) -> str:
    if site.believed_attached:
        state = "attached"
    elif site.attachment:
        state = "being removed" if site.attachment.deleting else "asked for"
    else:
        state = "none"
    return f"{site.name}: {state}"


def _parting(site: Site) -> str | None:
    leaving = site.attachment is not None and site.attachment.deleting
    if site.hold.held and not site.believed_attached:
        if leaving or site.attachment is None:
            return "still held, though Kubernetes wants it off"
        return None if site.hold is Hold.ATTACHED else "the attach has not ended"
    if site.believed_attached and site.hold not in (Hold.ATTACHED, Hold.UNKNOWN):
        return "Kubernetes says attached; the cloud does not"
    if leaving and site.hold is Hold.DETACHED:
        return "the cloud has let go; Kubernetes has not"
    return None
