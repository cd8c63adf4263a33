"""Why a pod died."""

from typing import Annotated, Any

from msgspec import Meta

from .base import Amount, Count, Labels, Name, Record, TimeMs, place_key


class Incident(Record, kw_only=True, tag="incident"):
    """Identified by (pod_uid, container, restart_count, kind). More evidence sends it again with a higher revision."""

    pod_uid: Name
    container: Annotated[str, Meta(description="Empty when the whole pod was affected")] = ""
    restart_count: Count = 0
    kind: Annotated[str, Meta(description="`container`, `child`, `pod`, `scheduling` or `start`")]
    revision: Count
    withdrawn: Annotated[bool, Meta(description="Later evidence showed it was no incident. `cause` is empty")] = False

    time_ms: TimeMs
    node: str = ""
    namespace: str
    pod: str
    workload_kind: str = ""
    workload: str = ""
    labels: Labels = {}
    namespace_labels: Labels = {}
    cause: str
    summary: str
    evidence: dict[str, Any] = {}
    gpu_uuids: list[str] = []
    qos: str = ""
    memory_request_bytes: Amount | None = None
    memory_limit_bytes: Amount | None = None
    memory_used_bytes: Annotated[Amount, Meta(description="The most seen shortly before")] | None = None
    cpu_request_millicores: Amount | None = None
    cpu_limit_millicores: Amount | None = None

    @property
    def key(self) -> str:
        return place_key(self.cluster, self.node, self.namespace)
