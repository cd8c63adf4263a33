"""What a node's cgroups and kernel log would show for a scenario."""

import heapq
import random
from collections.abc import Iterator

from ..clock import HOUR_MS, MINUTE_MS
from ..schemas.base import Record
from ..schemas.usage import ContainerUsage, NodeUsage, OomKill
from .api_server import container_id
from .scenario import GIB, Scenario, SimNode, SimPod

_FINE_FOR_MS = 2 * HOUR_MS
_SYSTEM_BYTES = 6 * GIB
_LEFT_AT_EVICTION_BYTES = 61 * 2**20


def usage_records(scenario: Scenario, node: SimNode) -> Iterator[tuple[int, Record]]:
    pods = [pod for pod in scenario.pods if pod.node == node.name]
    kills = sorted((kill for pod in pods for kill in _kills(scenario, pod)), key=lambda kill: kill.time_ms)
    samples = ((usage.end_ms, usage) for usage in _samples(scenario, node, pods))
    return heapq.merge(((kill.time_ms, kill) for kill in kills), samples, key=lambda timed: timed[0])


def _kills(scenario: Scenario, pod: SimPod) -> Iterator[OomKill]:
    last_ms = [pod.ended_ms] if pod.ended_ms and pod.ending == "oom" else []
    for run, time_ms in enumerate([*pod.oom_restarts_ms, *last_ms]):
        if time_ms <= scenario.end_ms:
            yield OomKill(
                cluster=scenario.cluster,
                node=pod.node,
                time_ms=time_ms,
                pod_uid=pod.uid,
                container_id=container_id(pod, run),
                scope="limit",
                process="python",
            )


def _samples(scenario: Scenario, node: SimNode, pods: list[SimPod]) -> Iterator[NodeUsage]:
    noise = random.Random(f"{scenario.seed}/{node.name}/usage")
    runs = [
        (pod, run, container_id(pod, run), from_ms, to_ms)
        for pod in pods
        for run, (from_ms, to_ms) in enumerate(
            zip([pod.started_ms, *pod.oom_restarts_ms], [*pod.oom_restarts_ms, pod.ended_ms], strict=True)
        )
    ]
    start_ms, last_ms = node.created_ms, min(scenario.end_ms, node.deleted_ms or scenario.end_ms)
    while start_ms < last_ms:
        end_ms = min(last_ms, start_ms + (5 * MINUTE_MS if last_ms - start_ms <= _FINE_FOR_MS else HOUR_MS))
        containers: list[ContainerUsage] = []
        for pod, run, identifier, from_ms, to_ms in runs:
            until_ms = min(end_ms, to_ms or end_ms)
            if (lived_ms := until_ms - max(start_ms, from_ms)) > 0:
                age = (until_ms - from_ms) / ((to_ms or last_ms) - from_ms)
                size_bytes = _working_set_bytes(pod, run, age, noise)
                containers.append(
                    ContainerUsage(
                        pod_uid=pod.uid,
                        container_id=identifier,
                        working_set_bytes=size_bytes,
                        peak_bytes=min(round(size_bytes * noise.uniform(1, 1.04)), pod.memory_limit_bytes or 2**62),
                        memory_limit_bytes=pod.memory_limit_bytes,
                        cpu_us=round(lived_ms * pod.cpu_millicores * _busy(pod) * noise.uniform(0.8, 1.1)),
                        throttled_us=0,
                    )
                )
        if not any(down_ms < end_ms and start_ms < up_ms for down_ms, up_ms in node.agent_down):
            used_bytes = _SYSTEM_BYTES + sum(each.working_set_bytes or 0 for each in containers)
            if any(pod.ending == "evicted" and start_ms <= (pod.ended_ms or 0) < end_ms for pod in pods):
                used_bytes = node.memory_bytes - _LEFT_AT_EVICTION_BYTES  # something outside the pods took the rest
            yield NodeUsage(
                cluster=scenario.cluster,
                node=node.name,
                start_ms=start_ms,
                duration_ms=end_ms - start_ms,
                origin=scenario.origin,
                memory_available_bytes=max(0, node.memory_bytes - used_bytes),
                containers=containers,
            )
        start_ms = end_ms


def _working_set_bytes(pod: SimPod, run: int, age: float, noise: random.Random) -> int:
    """A run that will die for want of memory climbs towards that end."""
    usual_bytes = pod.memory_request_bytes * (0.2 + 0.6 * _busy(pod)) * noise.uniform(0.97, 1.03)
    if run < len(pod.oom_restarts_ms) or pod.ending in ("oom", "evicted"):
        last_bytes = (pod.memory_limit_bytes or 2 * pod.memory_request_bytes) * (0.9 if pod.ending == "evicted" else 1)
        return round(usual_bytes + (last_bytes - usual_bytes) * age)
    return round(usual_bytes)


def _busy(pod: SimPod) -> float:
    return 0.02 if pod.load is None or pod.load.shape == "bursts" else pod.load.percent / 125
