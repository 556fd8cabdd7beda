"""What volmedic must remember while it replaces a claim, and how far the replacement has got."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from cloud.model import Ref
from k8s.model import Claim, PersistentVolume, Pod
from k8s.model.volumes import ClaimSpec
from k8s.redaction import REDACTED, redact
from playbooks.core.model.survey import Survey

# The PV controller releases a PV whose claimRef has this uid, because no such claim exists.
UID_OF_NO_CLAIM = "00000000-0000-0000-0000-000000000000"
# These annotations describe one claim's binding, so Kubernetes must set them for the new claim.
_ANNOTATION_PREFIXES_NOT_KEPT = (
    "pv.kubernetes.io/",
    "volume.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volmedic/",
)
_SPEC_FIELDS_KEPT = ("accessModes", "storageClassName", "volumeMode", "resources")


class ReplacementRecord(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    """The claim that is replaced, as an annotation on the new PV stores it.

    A later run finishes the replacement from this record, even if the old claim is gone by then.
    """

    version: int = 1
    claim_uid: str
    old_pv: str
    # This is True if a pod should be running on the new claim at the end.
    expects_pod: bool = msgspec.field(name="hadPods")
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[dict[str, Any]] = []
    spec: dict[str, Any] = {}

    @classmethod
    def of_claim(cls, manifest: Mapping[str, Any], expects_pod: bool) -> "ReplacementRecord":
        metadata, spec = manifest["metadata"], manifest["spec"]
        return cls(
            claim_uid=metadata["uid"],
            old_pv=spec.get("volumeName", ""),
            expects_pod=expects_pod,
            labels=metadata.get("labels", {}),
            annotations={
                name: value
                for name, value in metadata.get("annotations", {}).items()
                if not name.startswith(_ANNOTATION_PREFIXES_NOT_KEPT)
            },
            owner_references=metadata.get("ownerReferences", []),
            spec={name: spec[name] for name in _SPEC_FIELDS_KEPT if name in spec},
        )

    @classmethod
    def on(cls, pv: PersistentVolume | None) -> "ReplacementRecord | None":
        """Returns the PV's record, or None if the PV has no valid record."""
        if pv is None:
            return None
        try:
            return msgspec.json.decode(pv.metadata.annotations.replacement_record, type=cls)
        except msgspec.DecodeError:
            return None

    @property
    def redacted(self) -> "ReplacementRecord":
        annotations = {
            name: value if redact(f"{name}={value}") == f"{name}={value}" else REDACTED
            for name, value in self.annotations.items()
        }
        return msgspec.structs.replace(self, annotations=annotations)

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass(frozen=True)
class Move:
    """A replacement whose data comes from a new snapshot of the claim's own disk."""

    zone: str
    usage_digest: str  # This is the value of `usage_digest` when the move was planned.
    other_claims: frozenset[str] = frozenset()  # The same run moves these claims too.


@dataclass(frozen=True, kw_only=True)
class Replacement:
    claim: str  # This is the claim's key.
    record: ReplacementRecord
    old_disk: Ref | None  # This is None if the old PV is gone, or is not a cloud disk.
    pods: tuple[Pod, ...]  # These pods used the old claim when the replacement was planned.
    disks_of_pods: tuple[Ref, ...]
    move: Move | None = None

    def old_claim(self, survey: Survey) -> Claim | None:
        claim = survey.inventory.claims.get(self.claim)
        return claim if claim and claim.uid == self.record.claim_uid else None

    def new_claim(self, survey: Survey) -> Claim | None:
        """Returns the claim that has taken the old claim's name, whoever created it."""
        claim = survey.inventory.claims.get(self.claim)
        return claim if claim and claim.uid != self.record.claim_uid else None

    def old_claim_is_gone(self, survey: Survey) -> bool:
        was_read = "persistentvolumeclaims" in survey.cluster.covered
        is_undecodable = survey.inventory.undecodable_object_for([self.claim])
        return was_read and not is_undecodable and self.old_claim(survey) is None

    def newest_record(self, survey: Survey) -> ReplacementRecord:
        """Returns the record with the old claim's present metadata, if that claim still exists."""
        manifest = survey.claim_manifests.get(self.claim)
        if manifest and manifest["metadata"]["uid"] == self.record.claim_uid:
            return ReplacementRecord.of_claim(manifest, self.record.expects_pod)
        return self.record


def unbound_reservations(survey: Survey, claim_key: str) -> list[PersistentVolume]:
    """Returns the PVs that a replacement has reserved for this name, and that are not bound yet."""
    return [
        pv
        for pv in survey.inventory.pvs.values()
        if (claim_ref := pv.spec.claim_ref) and claim_ref.key == claim_key and not claim_ref.uid
        if ReplacementRecord.on(pv)
    ]


def specs_of_future_claim(survey: Survey, claim: Claim) -> list[ClaimSpec]:
    """Returns each spec that the recreated claim may have, with StatefulSets' templates first."""
    templates = (each.template_of_claim(claim.key) for each in survey.cluster.statefulsets)
    return [*filter(None, templates), claim.spec]


def was_never_bound(pv: PersistentVolume) -> bool:
    """Whether the PV is from a replacement that was abandoned before it deleted the claim."""
    return pv.spec.claim_ref is not None and pv.spec.claim_ref.uid == UID_OF_NO_CLAIM


def was_replaced(survey: Survey, pv: PersistentVolume) -> bool:
    """Whether the PV lost its claim in a replacement that has been finished."""
    claim_ref = pv.spec.claim_ref
    claim = survey.inventory.claims.get(claim_ref.key) if claim_ref else None
    last_uid = claim.metadata.annotations.replaced_claim_uid if claim else ""
    if not (claim_ref and last_uid):
        return False
    # The claim names only its last replacement. The PVs have the records of the earlier ones.
    records = map(ReplacementRecord.on, survey.inventory.pvs.values())
    return claim_ref.uid == last_uid or any(e and e.claim_uid == claim_ref.uid for e in records)


def claims_in_other_zones(survey: Survey, pod: Pod, key: str, zone: str) -> dict[str, str]:
    """Returns the zone of each of the pod's other claims whose disk is not in this zone."""
    chains = {each: survey.inventory.chain_by_claim.get(each) for each in pod.claims if each != key}
    zones = {each: survey.zone_of(chain) for each, chain in chains.items() if chain}
    return {each: other for each, other in zones.items() if zone and other not in ("", zone)}


def usage_digest(survey: Survey, claim: Claim) -> str:
    """Returns a value that changes if a pod may have used the claim.

    EC2 does not record when a volume was last attached, so this is how volmedic knows that a
    snapshot still has the disk's newest data. It misses a pod that is created and deleted between
    two reads.
    """
    inventory = survey.inventory
    facts: list[object] = []
    for pod in sorted(inventory.pods_of(claim), key=lambda each: each.uid):
        node = inventory.nodes.get(pod.node)
        facts.append((pod.uid, pod.node, node and node.readiness.last_transition_time))
    if not facts and (chain := inventory.chain_by_claim.get(claim.key)):
        facts.append((disk := survey.disk(chain.disk)) and disk.last_used_at)
    for statefulset in survey.cluster.statefulsets:
        if statefulset.template_of_claim(claim.key):
            facts.append((statefulset.uid, statefulset.metadata.generation))
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()
