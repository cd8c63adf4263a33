"""From the kubelet's device IDs to GPUs, by the shape of the ID."""

import re
from collections.abc import Mapping, Sequence

from ..schemas import GpuSample
from .holdings import Holder, Observation
from .kubelet import Assignment

_GKE = re.compile(r"nvidia(\d+)")
_LOOKS_LIKE_A_GPU = re.compile(r"GPU-|MIG-|nvidia\d")


def resolve(
    assignments: Sequence[Assignment], gpus: Sequence[GpuSample], uids: Mapping[tuple[str, str], str]
) -> Observation:
    by_uuid = {gpu.uuid: gpu for gpu in gpus}
    by_minor = {gpu.minor: gpu for gpu in gpus}
    holders: list[Holder] = []
    doubt = ""
    for namespace, pod, container, _, device_id in assignments:
        # GKE's number is the device file's minor, which is not NVML's index.
        gke = _GKE.fullmatch(device_id)
        if gpu := by_minor.get(int(gke[1])) if gke else by_uuid.get(device_id):
            holders.append(Holder(gpu.uuid, namespace, pod, uids.get((namespace, pod), ""), container, device_id))
        elif _LOOKS_LIKE_A_GPU.match(device_id):
            doubt = "device_id_unresolved"
    return Observation(tuple(holders), doubt)
