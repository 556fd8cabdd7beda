"""The causes that keep a claim or a PV from being deleted, or leave its disk behind."""

from functools import partial

from cloud.causes import Cause
from cloud.symptom import Component, DestructiveAction, Stage, Symptom
from playbooks.core.model.finding import Code, Rank

DELETE_STUCK = Code("delete-stuck", Rank.ALWAYS_REPORTED)
RELEASED_VOLUME = Code("released-volume", Rank.ALWAYS_REPORTED, is_namespace_local=True)

_release_symptom = partial(Symptom, stages=(Stage.RELEASE,), reported_by=Component.CONTROLLER)
_RETAIN_COMMAND = (
    """kubectl patch pv {pv} -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'"""
)

HELD_BY_PODS = _release_symptom(
    cause="claim-held-by-pod",
    summary="the pvc-protection finalizer remains while a pod refers to the claim: {pods}",
    advice=(
        "The claim is deleted after those pods are deleted, including Completed and Failed "
        "pods. The deletion cannot be cancelled. If you still need the data, first set the "
        "PV's reclaim policy to Retain."
    ),
    commands=("kubectl -n {namespace} get pod {holder} -o wide", _RETAIN_COMMAND),
    actions=(DestructiveAction.REMOVE_PODS_OF_CLAIM,),
)
HELD_BY_SNAPSHOT = _release_symptom(
    cause="claim-held-by-snapshot",
    summary=(
        "the pvc-as-source-protection finalizer remains until the claim's snapshots are ready: "
        "{holders}"
    ),
    advice=(
        "Fix or delete each VolumeSnapshot of this claim that is not ready. If there is "
        "none, the snapshot controller missed that a snapshot finished. Check that the "
        "controller is running, and restart it."
    ),
    commands=("kubectl -n {namespace} get volumesnapshots",),
)
HELD_BY_CLONE = _release_symptom(
    cause="claim-held-by-clone",
    reported_by=Component.SIDECAR,
    summary=(
        "the cloning-protection finalizer remains until the claim's clones are bound: {holders}"
    ),
    advice=(
        "Fix or delete the Pending claim that clones this claim. If there is none, restart the "
        "provisioner."
    ),
    commands=("kubectl -n {namespace} get pvc",),
)
FOREIGN_FINALIZER = _release_symptom(
    cause="foreign-finalizer",
    summary=(
        "the finalizer {finalizer} remains, and it does not belong to Kubernetes or the CSI driver"
    ),
    advice=(
        "Get the controller that owns {finalizer} running, and read its log to see what it "
        "is waiting for. If it was uninstalled, ask its maintainers whether the finalizer is "
        "safe to remove."
    ),
)
FINALIZER_NOT_REMOVED = _release_symptom(
    cause="protection-not-lifted",
    summary="nothing uses it, but its finalizer {finalizer} has not been removed",
    advice=(
        "The controller manager should remove this finalizer. Read its log, and check that no "
        "webhook rejects the change."
    ),
    commands=("kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations",),
)
STILL_BOUND = _release_symptom(
    cause="bound-pv-terminating",
    summary=(
        "the pv-protection finalizer remains, because the PV is still bound to {namespace}/{claim}"
    ),
    advice=(
        "Keep the pod on its node, because Kubernetes does not attach a Terminating PV to "
        "another node. The deletion cannot be cancelled. To keep the data, set the PV's "
        "reclaim policy to Retain now, and later create a new PV and claim for {disk}. To "
        "finish the deletion, delete the claim."
    ),
    commands=(_RETAIN_COMMAND, "kubectl get pv {pv} -o yaml"),
    actions=(DestructiveAction.DELETE_CLAIM,),
)
HELD_BY_ATTACHER = _release_symptom(
    cause="pv-held-by-attacher",
    reported_by=Component.SIDECAR,
    summary=(
        "the attacher's finalizer {finalizer} remains, although no VolumeAttachment refers to "
        "the PV"
    ),
    advice=(
        "The attacher should remove this finalizer on its next sync. Check that the driver's "
        "controller is running and has the right to patch persistentvolumes. If the driver "
        "was uninstalled, install it again."
    ),
    commands=("kubectl -n {driver_namespace} logs {controller} --all-containers --tail=100",),
)
HELD_BY_PROVISIONER = _release_symptom(
    cause="pv-held-by-provisioner",
    reported_by=Component.SIDECAR,
    summary="the finalizer {finalizer} remains until the provisioner has deleted the disk",
    advice=(
        "Read the provisioner's log, and check that it has the right to patch "
        "persistentvolumes. If the driver was uninstalled, install it again. Removing the "
        "finalizer would leave {disk} as an orphaned disk."
    ),
    commands=("kubectl -n {driver_namespace} logs {controller} --all-containers --tail=100",),
)
ATTACHED_IN_THE_CLOUD = _release_symptom(
    cause="disk-still-attached",
    reported_by=Component.CLOUD,
    summary="{disk} is still attached to {holder}, and an attached disk cannot be deleted",
    advice="Find out why the disk is still attached. It will be deleted after it is detached.",
    commands=("volmedic diagnose {disk_id}",),
)
DISK_USED_BY_ANOTHER_PV = _release_symptom(
    cause="disk-shared-with-another-pv",
    summary="{other} also uses {disk}, which would be deleted with this PV",
    advice=(
        "Set this PV's reclaim policy to Retain now. Only then delete the PV. Do not delete the "
        "disk."
    ),
    commands=(_RETAIN_COMMAND,),
    actions=(DestructiveAction.DELETE_PV,),
)
DISK_ALREADY_GONE = _release_symptom(
    cause=Cause.DISK_ALREADY_GONE,
    reported_by=Component.CLOUD,
    summary="{disk} no longer exists, and only its PV remains",
    advice=(
        "Delete the PV. No more data can be lost. If the PV stays Terminating, diagnose it again."
    ),
    commands=("kubectl delete pv {pv} --wait=false",),
    actions=(DestructiveAction.DELETE_PV,),
)
CLAIM_REF_CLEARED = _release_symptom(
    cause="claim-ref-cleared",
    summary=(
        "{disk} is not deleted, because the PV's claimRef was removed and Kubernetes reclaims "
        "only Released PVs"
    ),
    advice=(
        "Find out what removes claimRef. Some operators do this to reuse a volume. Any "
        "matching claim can now bind this PV and read its data. If you do not need the data, "
        "delete the PV, and check that the disk is deleted too."
    ),
    commands=("kubectl get pv {pv} -o yaml --show-managed-fields",),
    actions=(DestructiveAction.DELETE_PV, DestructiveAction.DELETE_DISK),
)
_RESTORE_COMMAND = "volmedic restore pv/{pv} --as {former_claim} -n {former_namespace}"
RETAINED = _release_symptom(
    cause="retained",
    summary="the reclaim policy is Retain, so {disk} still has its data and still costs money",
    advice=(
        "To use the data again, restore the PV as a claim. If you do not need the data, "
        "delete the PV, and then delete the disk in the cloud."
    ),
    commands=("kubectl get pv {pv} -o yaml", _RESTORE_COMMAND),
    actions=(DestructiveAction.DELETE_PV, DestructiveAction.DELETE_DISK),
)
CLAIM_NAME_REUSED = _release_symptom(
    cause="data-left-behind",
    summary="a new claim has the same name, but the old data is still on {disk}",
    advice=(
        "To get the old data back, put the old PV under the new claim's name. That restarts the "
        "pod, and keeps the new disk with anything that was written to it. To compare the two "
        "disks first, restore the old PV under another name."
    ),
    commands=(
        "kubectl get pv {pv} -o yaml",
        "volmedic restore pv/{pv} --replace {former_claim} -n {former_namespace}",
    ),
)
REPLACED = _release_symptom(
    cause="replaced",
    summary="volmedic gave the claim other data, and kept {disk}, which still costs money",
    advice=(
        "Keep the disk until you are sure of the claim's new data. Then delete the PV, and delete "
        "the disk in the cloud. To go back to the old data instead, restore the old PV."
    ),
    commands=(
        "kubectl get pv {pv} -o yaml",
        "volmedic restore pv/{pv} --replace {former_claim} -n {former_namespace}",
    ),
    actions=(DestructiveAction.DELETE_PV, DestructiveAction.DELETE_DISK),
)
CAUSES = (
    HELD_BY_PODS,
    HELD_BY_SNAPSHOT,
    HELD_BY_CLONE,
    FOREIGN_FINALIZER,
    FINALIZER_NOT_REMOVED,
    STILL_BOUND,
    HELD_BY_ATTACHER,
    HELD_BY_PROVISIONER,
    ATTACHED_IN_THE_CLOUD,
    DISK_USED_BY_ANOTHER_PV,
    DISK_ALREADY_GONE,
    CLAIM_REF_CLEARED,
    RETAINED,
    CLAIM_NAME_REUSED,
    REPLACED,
)
