"""Request bodies, shared by the real calls and the printed commands."""

from cloud.protocol import Change, Json, Verb


def detach_option(change: Change) -> Json:
    return {"detachOption": "ForceDetach"} if change.verb is Verb.FORCE_DETACH else {}


def detach(change: Change) -> Json:
    force = detach_option(change)
    return {"dataDisksToDetach": [{"diskId": disk.id, **force} for disk in change.disks]}


def snapshot(change: Change) -> Json:
    origin = {"createOption": "Copy", "sourceResourceId": change.disks[0].id}
    # Incremental, since Premium v2 and Ultra disks take no other kind.
    properties = {"creationData": origin, "incremental": True}
    kept = ("networkAccessPolicy", "publicNetworkAccess", "diskAccessId")
    properties |= {k: v for k, v in change.settings["properties"].items() if k in kept}
    return {
        "location": change.settings["location"],
        "tags": {**change.tags},
        "properties": properties,
    }


def restore(change: Change) -> Json:
    properties = {**change.settings.get("properties", {})}
    origin = {"createOption": "Copy", "sourceResourceId": change.the_snapshot.id}
    properties["creationData"] = {**properties.get("creationData", {}), **origin}
    return {**change.settings, "tags": {**change.tags}, "properties": properties}
