"""Something that a person should look at, or no longer needs to."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from .base import Labels, Name, Record, TimeMs


class Alert(Record, kw_only=True, tag="alert"):
    fingerprint: Annotated[Name, Meta(description="The same for every message about one problem")]
    rule: Name
    status: Literal["firing", "resolved"]
    severity: Literal["info", "warning", "critical"]
    started_ms: TimeMs
    resolved_ms: TimeMs | None = None
    node: str = ""
    namespace: str = ""
    pod: str = ""
    pod_uid: str = ""
    workload_kind: str = ""
    workload: str = ""
    labels: Labels = {}
    summary: str
    advice: str = ""
    evidence: dict[str, Any] = {}

    @property
    def key(self) -> str:
        return f"{self.cluster}/{self.fingerprint}"
