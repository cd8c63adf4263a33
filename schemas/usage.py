"""Host memory and CPU, from cgroups and the kernel log."""

from typing import Annotated, Literal

from msgspec import Meta

from .base import Amount, Count, Name, Origin, Part, Record, TimeMs, node_key

# What was full: the container's or pod's own limit, the cgroup of all pods, the node, or one of those last two.
OomScope = Literal["limit", "pods", "node", "outside", "unknown"]


class ContainerUsage(Part, kw_only=True):
    """The node knows a container by its IDs. The processor fills in the names."""

    pod_uid: str
    container_id: str
    namespace: str = ""
    pod: str = ""
    container: str = ""
    working_set_bytes: Annotated[Amount, Meta(description="At the last reading of the interval")] | None = None
    peak_bytes: Annotated[Amount, Meta(description="The highest working set within the interval")] | None = None
    memory_limit_bytes: Amount | None = None
    cpu_us: Amount | None = None
    throttled_us: Amount | None = None


class NodeUsage(Record, kw_only=True, tag="node_usage"):
    """Every container of one node over `[start_ms, start_ms + duration_ms)`."""

    node: Name
    start_ms: TimeMs
    duration_ms: Count
    origin: Origin = "measured"
    memory_available_bytes: Annotated[Amount, Meta(description="The lowest reading of the interval")] | None = None
    pods_memory_available_bytes: Annotated[Amount, Meta(description="Likewise, in the pods' cgroup")] | None = None
    containers: list[ContainerUsage] = []

    @property
    def end_ms(self) -> int:
        return self.start_ms + self.duration_ms

    @property
    def key(self) -> str:
        return node_key(self.cluster, self.node)


class OomKill(Record, kw_only=True, tag="oom_kill"):
    """The kernel killed a process of a pod for want of memory."""

    node: Name
    time_ms: TimeMs
    pod_uid: str
    container_id: Annotated[str, Meta(description="Empty if only the pod's cgroup showed the kill")] = ""
    scope: OomScope = "unknown"
    source: Literal["kernel_log", "cgroup"] = "kernel_log"
    process: Annotated[str, Meta(description="The kernel's short name for it, without arguments")] = ""
    process_bytes: Annotated[Amount, Meta(description="Its resident memory when killed")] | None = None

    @property
    def key(self) -> str:
        return node_key(self.cluster, self.node)
