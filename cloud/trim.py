"""Cuts API objects down to the fields that are read, so that a capture holds no secret."""

from typing import Any

import msgspec

from cloud.protocol import Reading


def trimmed(reading: Reading, disk: Any, vm: Any, snapshot: Any) -> Reading:
    def cut(objects: object, shape: Any) -> Any:
        return msgspec.json.decode(msgspec.json.encode(msgspec.convert(objects, shape)))

    return msgspec.structs.replace(
        reading,
        disks=cut(reading.disks, list[disk]),
        vms=cut(reading.vms, list[vm]),
        snapshots=cut(reading.snapshots, list[snapshot] | None),
    )
