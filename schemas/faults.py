"""What went wrong with a GPU."""

from typing import Annotated, Literal

from msgspec import Meta

from .base import Count, Name, Part, Record, TimeMs, node_key


class AffectedPod(Part, kw_only=True):
    namespace: str
    pod: str
    pod_uid: str = ""
    container: str = ""


class GpuFault(Record, kw_only=True, tag="gpu_fault"):
    """One XID, with the pods that were on the GPU."""

    node: Name
    time_ms: TimeMs
    gpu_uuid: Annotated[str, Meta(description="Empty if the kernel names a device that NVML does not list")] = ""
    xid: Count
    severity: Literal["info", "app", "warning", "critical"]
    meaning: str = ""
    message: str = ""
    pods: list[AffectedPod] = []

    @property
    def key(self) -> str:
        return node_key(self.cluster, self.node)
