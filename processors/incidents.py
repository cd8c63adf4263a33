"""OOM kills and evictions, read from pod status."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field, structs

from ..schemas import Incident, NodeSample, PodState
from ..schemas.base import Record
from .holds import HoldLog
from .pods import PodBook

_EVICTION_CAUSES = {
    "low on resource: memory": "evicted_memory",
    "low on resource: ephemeral-storage": "evicted_disk",
    "low on resource: inodes": "evicted_disk",
    "low on resource: pids": "evicted_pids",
    "exceed": "evicted_storage_limit",
    "Pod was rejected": "rejected",
}


class IncidentLog(Struct):
    holds: HoldLog = field(default_factory=HoldLog)
    by_pod_uid: dict[str, dict[str, Incident]] = {}

    def step(self, record: Record, pods: PodBook) -> list[Incident]:
        """The incidents that this record reveals, or adds evidence to."""
        if isinstance(record, PodState):
            return self._revise(record, list(_deaths(record)))
        if isinstance(record, NodeSample):
            uids = [uid for name in self.holds.note(record) for uid in pods.uids_by_name.get(name, ())]
            return [
                incident
                for uid in uids
                for incident in self._revise(pods.by_uid[uid].state, list(self.by_pod_uid.get(uid, {}).values()))
            ]
        return []

    def forget(self, pods: PodBook, before_ms: int) -> None:
        self.by_pod_uid = {uid: known for uid, known in self.by_pod_uid.items() if uid in pods.by_uid}
        self.holds.forget(before_ms)

    def _revise(self, pod: PodState, incidents: list[Incident]) -> list[Incident]:
        revised: list[Incident] = []
        for incident in incidents:
            known = self.by_pod_uid.setdefault(pod.uid, {})
            identity = f"{incident.container}/{incident.restart_count}/{incident.kind}"
            gpu_uuids = self.holds.gpus_of(pod, incident.time_ms)
            # The revision counts evidence, so a processor that knows less never overwrites one that knew more.
            revision = 1 + len(gpu_uuids)
            if identity not in known or revision > known[identity].revision:
                known[identity] = structs.replace(incident, gpu_uuids=gpu_uuids, revision=revision)
                revised.append(known[identity])
        return revised


def _deaths(pod: PodState) -> Iterator[Incident]:
    for container in pod.containers:
        # While a container waits to restart, its count still names the run that ended.
        last_run = container.restart_count - (0 if container.waiting_reason else 1)
        for run, end in ((container.restart_count, container.terminated), (last_run, container.last_terminated)):
            if end and end.reason == "OOMKilled":
                yield _incident(
                    pod,
                    kind="container",
                    container=container.name,
                    restart_count=max(0, run),
                    time_ms=end.finished_ms or pod.seen_ms,
                    cause="oom_unknown_scope",
                    summary=f"Container {container.name} was OOM-killed (exit code {end.exit_code}).",
                    evidence={"exit_code": end.exit_code, "container_id": end.container_id},
                    memory_request_bytes=container.requests.memory_bytes,
                    memory_limit_bytes=container.limits.memory_bytes,
                )
    disruption = next((c for c in pod.conditions if c.type == "DisruptionTarget" and c.status == "True"), None)
    time_ms = (disruption and disruption.changed_ms) or pod.seen_ms
    if pod.reason == "Evicted":
        for phrase, cause in _EVICTION_CAUSES.items():
            if phrase in pod.message:
                yield _incident(pod, kind="pod", time_ms=time_ms, cause=cause, summary=pod.message.strip())
                break
    elif disruption and disruption.reason == "EvictionByEvictionAPI" and pod.deletion_requested_ms:
        yield _incident(pod, kind="pod", time_ms=time_ms, cause="evicted_api", summary="Evicted through the API.")


def _incident(pod: PodState, **particulars: Any) -> Incident:
    return Incident(
        cluster=pod.cluster,
        node=pod.node,
        namespace=pod.namespace,
        pod=pod.name,
        pod_uid=pod.uid,
        workload_kind=pod.workload_kind,
        workload=pod.workload,
        labels=pod.labels,
        namespace_labels=pod.namespace_labels,
        qos=pod.qos,
        revision=0,
        **particulars,
    )
