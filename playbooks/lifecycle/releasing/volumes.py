"""Finds PVs that stay Terminating, Failed or Released, or have lost their claim."""

from collections.abc import Iterator

from cloud.causes import Cause
from cloud.symptom import Stage
from k8s.model import PersistentVolume
from playbooks.core.analysis import driver_health, evidence, messages
from playbooks.core.analysis.failure import Failure
from playbooks.core.analysis.finding_builder import FindingBuilder
from playbooks.core.analysis.symptoms import Match, from_state, symptom_for
from playbooks.core.model.finding import Finding, Severity
from playbooks.core.model.inventory import Chain
from playbooks.core.model.replacement import was_replaced
from playbooks.core.model.survey import Survey
from playbooks.core.model.target import Kind
from playbooks.lifecycle.releasing import causes

_PROVISIONER_FINALIZERS = (
    "external-provisioner.volume.kubernetes.io/",
    "kubernetes.io/pv-controller",
)


def findings(survey: Survey) -> Iterator[Finding]:
    for pv in _pvs_in_scope(survey):
        chain = survey.inventory.chain_by_pv[pv.name]
        policy, phase = pv.spec.persistent_volume_reclaim_policy, pv.status.phase
        in_use = chain.claims or len(chain.pvs) > 1 or survey.attached_vms(chain.disk)
        disk_is_left_behind = not (in_use or survey.is_gone(chain.disk))
        if pv.deleting or phase == "Failed" or (phase, policy) == ("Released", "Delete"):
            yield _stuck_finding(survey, chain, pv)
        elif (phase, policy) == ("Released", "Retain") and disk_is_left_behind:
            yield _released_pv_finding(survey, chain, pv)
        elif (
            (phase, policy) == ("Available", "Delete")
            and disk_is_left_behind
            and _lost_claim_ref(pv)
        ):
            yield _available_pv_finding(survey, chain, pv)


def _pvs_in_scope(survey: Survey) -> list[PersistentVolume]:
    """Returns the target's PVs.

    This includes each PV whose claimRef names a target claim or namespace, even if that claim was
    deleted.
    """
    target_pv_names = {pv.name for chain in survey.scope.chains for pv in chain.pvs}
    keys = {claim.key for claim in survey.scope.claims}
    namespaces = {part.namespace for part in survey.target.parts_of_kind(Kind.NAMESPACE)}
    # Files may have a PV without its claim. The scope then leaves the PV out.
    if survey.target.kind is Kind.CLUSTER and survey.is_from_files:
        all_pvs = survey.inventory.pvs
        target_pv_names |= {name for name in survey.inventory.chain_by_pv if all_pvs[name].deleting}
    pvs = []
    for name, pv in survey.inventory.pvs.items():
        former_claim = pv.spec.claim_ref
        claim_was_in_scope = former_claim is not None and (
            former_claim.key in keys or former_claim.namespace in namespaces
        )
        if name in target_pv_names or (claim_was_in_scope and name in survey.inventory.chain_by_pv):
            pvs.append(pv)
    return pvs


def _stuck_finding(survey: Survey, chain: Chain, pv: PersistentVolume) -> Finding:
    error_messages = [*messages.warnings_of(survey, pv), *filter(None, [pv.status.message])]
    failure = Failure(
        survey,
        Stage.RELEASE,
        chain,
        messages=error_messages,
        extra_template_values=(("pv", pv.name),),
    )
    deleted_at, phase_changed_at = (
        pv.metadata.deletion_timestamp,
        pv.status.last_phase_transition_time,
    )
    since = deleted_at or phase_changed_at
    state = "Terminating" if pv.deleting else pv.status.phase
    what_fails = f"The PV {pv.name} has been {state}{evidence.duration_phrase(survey, since)}"
    claim = next((each for each in chain.claims if each.spec.volume_name == pv.name), None)
    last_change = max(filter(None, (deleted_at, phase_changed_at)), default=None)
    recent = survey.is_recent(last_change, failure.cloud)
    other_pvs = [each for each in chain.pvs if each is not pv and _still_needs_disk(each)]
    if other_pvs and not claim and pv.spec.persistent_volume_reclaim_policy != "Retain":
        shared_disk_match = from_state(
            causes.DISK_USED_BY_ANOTHER_PV, other=f"the PV {other_pvs[0].name}"
        )
        return (
            FindingBuilder.for_failure(failure, causes.DELETE_STUCK, what_fails, shared_disk_match)
            .severity(Severity.CRITICAL)
            .pv(pv.name)
            .build()
        )
    claim_ref = pv.spec.claim_ref
    if pv.deleting and (
        claim or (claim_ref and pv.status.phase == "Bound" and not survey.cluster.whole)
    ):
        names = {"namespace": claim_ref.namespace, "claim": claim_ref.name} if claim_ref else {}
        match: Match | None = from_state(causes.STILL_BOUND, **names)
        is_harmless = bool(claim and claim.deleting)  # The claim's own finding explains the delay.
    else:
        match = (
            failure.specific_persistent_match
            or _cause_from_state(survey, chain, pv)
            or failure.message_match
        )
        is_harmless = recent and not (match and match.message and match.is_specific_and_persistent)
    return (
        FindingBuilder.for_failure(failure, causes.DELETE_STUCK, what_fails, match, recent=recent)
        .severity(Severity.INFO if is_harmless else Severity.WARNING)
        .pv(pv.name)
        .build()
    )


def _still_needs_disk(pv: PersistentVolume) -> bool:
    in_service = pv.status.phase not in ("Released", "Failed")
    return in_service or pv.spec.persistent_volume_reclaim_policy == "Retain"


def _cause_from_state(survey: Survey, chain: Chain, pv: PersistentVolume) -> Match | None:
    annotations, finalizers = pv.metadata.annotations, pv.metadata.finalizers
    if chain.attachments:
        return from_state(
            symptom_for(Cause.STILL_ATTACHED, Stage.RELEASE), holder=chain.attachments[0].node
        )
    has_delete_policy = pv.spec.persistent_volume_reclaim_policy == "Delete"
    if has_delete_policy and (attached_vms := survey.attached_vms(chain.disk)):
        return from_state(causes.ATTACHED_IN_THE_CLOUD, holder=attached_vms[0].name)
    if survey.is_gone(chain.disk) and not pv.deleting:
        return from_state(causes.DISK_ALREADY_GONE)
    if problem := driver_health.controller_problem(survey, chain.dialect):
        return problem
    if not pv.deleting:
        is_static_pv = not (annotations.provisioned_by or annotations.migrated_to)
        return from_state(symptom_for(Cause.NO_DELETER, Stage.RELEASE)) if is_static_pv else None
    for finalizer in finalizers:
        if finalizer.startswith("external-attacher/"):
            return from_state(causes.HELD_BY_ATTACHER, finalizer=finalizer)
        if finalizer.startswith(_PROVISIONER_FINALIZERS):
            return from_state(causes.HELD_BY_PROVISIONER, finalizer=finalizer)
        if not finalizer.startswith("kubernetes.io/") and "/" in finalizer:
            return from_state(causes.FOREIGN_FINALIZER, finalizer=finalizer)
    return from_state(causes.FINALIZER_NOT_REMOVED, finalizer=finalizers[0]) if finalizers else None


def _lost_claim_ref(pv: PersistentVolume) -> bool:
    """Whether the PV has lost its claimRef. A provisioned PV always starts with one."""
    return bool(pv.metadata.annotations.provisioned_by) and pv.spec.claim_ref is None


def _available_pv_finding(survey: Survey, chain: Chain, pv: PersistentVolume) -> Finding:
    """Reports an Available PV. That may be intended, but warnings suggest a failed deletion."""
    error_messages = messages.warnings_of(survey, pv)
    failure = Failure(
        survey,
        Stage.RELEASE,
        chain,
        messages=error_messages,
        extra_template_values=(("pv", pv.name),),
    )
    what_fails = f"The PV {pv.name} is Available, although its reclaim policy is Delete"
    return (
        FindingBuilder.for_failure(
            failure, causes.DELETE_STUCK, what_fails, from_state(causes.CLAIM_REF_CLEARED)
        )
        .severity(Severity.WARNING if error_messages else Severity.INFO)
        .pv(pv.name)
        .build()
    )


def _released_pv_finding(survey: Survey, chain: Chain, pv: PersistentVolume) -> Finding:
    former_claim = pv.spec.claim_ref.key if pv.spec.claim_ref else "a claim"
    name_is_reused = former_claim in survey.inventory.claims
    claim_is_wanted = name_is_reused or former_claim in survey.scope.target_claim_keys
    symptom = causes.CLAIM_NAME_REUSED if name_is_reused else causes.RETAINED
    severity = Severity.WARNING if claim_is_wanted else Severity.INFO
    if name_is_reused and was_replaced(survey, pv):
        symptom, severity = causes.REPLACED, Severity.INFO
    namespace, _, name = former_claim.rpartition("/")
    template_values = [("pv", pv.name), ("former_namespace", namespace), ("former_claim", name)]
    failure = Failure(survey, Stage.RELEASE, chain, extra_template_values=template_values)
    what_fails = (
        f"The PV {pv.name} was Released when "
        f"{'an earlier ' if name_is_reused else ''}{former_claim} "
        "was deleted"
    )
    return (
        FindingBuilder.for_failure(
            failure,
            causes.RELEASED_VOLUME,
            what_fails,
            from_state(symptom),
        )
        .severity(severity)
        .pv(pv.name)
        .pvc(former_claim if claim_is_wanted else None)
        .build()
    )
