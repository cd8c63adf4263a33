"""Each pod's recent GPU load. What is stale or unknown has a reason, never a value."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..schemas import NodeSample, Share

UTIL = "gpu_util_percent"
HELD_UTIL = "gpu_held_util_percent"
MEMORY = "gpu_memory_used_bytes"
METRICS = (UTIL, HELD_UTIL, MEMORY)

_REMEMBER_MS = 15 * 60 * 1000  # for so long, an error can still say when a pod's samples stopped


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    created_ms: int


class Value(NamedTuple):
    amount: float
    end_ms: int
    window_ms: int


class Unknown(NamedTuple):
    reason: str


@dataclass
class _Reading:
    """One pod in one sample."""

    pod_uid: str
    start_ms: int
    end_ms: int
    fresh_ms: int
    device_us: int = 0  # time on its cards or MIG slices, however many share them
    held_us: int = 0
    busy_us: int | None = 0
    memory_bytes: int | None = 0
    reason: str = ""


class Readings:
    def __init__(self, max_age_ms: int) -> None:
        self._max_age_ms = max_age_ms
        self._window_ms = max_age_ms // 2
        self._by_pod: dict[tuple[str, str], list[_Reading]] = {}
        self.newest_ms: int | None = None

    def note(self, sample: NodeSample, now_ms: int) -> None:
        fresh_ms = min(sample.end_ms, now_ms)  # a node whose clock runs ahead must still go stale
        self.newest_ms = max(self.newest_ms or 0, fresh_ms)
        for name, reading in _readings_in(sample, fresh_ms).items():
            known = self._by_pod.get(name, [])
            if not known or reading.end_ms > known[-1].end_ms:  # else it is repeated or late
                self._by_pod[name] = [*(old for old in known if old.end_ms > reading.end_ms - self._window_ms), reading]

    def forget(self, now_ms: int) -> None:
        before_ms = now_ms - self._max_age_ms - _REMEMBER_MS
        self._by_pod = {name: known for name, known in self._by_pod.items() if known[-1].fresh_ms >= before_ms}

    def value(self, pod: Pod, metric: str, now_ms: int) -> Value | Unknown:
        its = [each for each in self._by_pod.get((pod.namespace, pod.name), ()) if _is_of(pod, each)]
        if not its:
            return Unknown("no sample shows it on a GPU")
        last = its[-1]
        if now_ms - last.fresh_ms > self._max_age_ms:
            return Unknown(f"its last sample is more than {self._max_age_ms // 1000} s old")
        because = f" ({last.reason})" if last.reason else ""
        if metric == MEMORY:
            if last.memory_bytes is None:
                return Unknown(f"its GPU memory cannot be measured{because}")
            return Value(last.memory_bytes, last.end_ms, last.end_ms - last.start_ms)
        if last.busy_us is None:
            return Unknown(f"its GPU utilisation cannot be measured{because}")
        measured = [each for each in its if each.busy_us is not None]
        whole_us = sum(each.held_us if metric == HELD_UTIL else each.device_us for each in measured)
        if not whole_us:
            return Unknown("it holds no part of the GPU that it uses")
        busy_us = sum(each.busy_us or 0 for each in measured)
        return Value(100 * busy_us / whole_us, last.end_ms, last.end_ms - measured[0].start_ms)


def _is_of(pod: Pod, reading: _Reading) -> bool:
    """A StatefulSet's pods reuse their names."""
    return reading.pod_uid == pod.uid if reading.pod_uid else reading.start_ms >= pod.created_ms


def _readings_in(sample: NodeSample, fresh_ms: int) -> dict[tuple[str, str], _Reading]:
    latest: dict[tuple[str, str], _Reading] = {}
    for gpu in sample.gpus:
        by_pod: dict[tuple[str, str, str], list[Share]] = defaultdict(list)
        for share in gpu.shares:
            # A pod that left before the sample's end has no load to speak of, and its successor may have its name.
            if share.pod and share.offset_ms + share.duration_ms == sample.duration_ms:
                uid = share.pod_uid or (share.owner.pod_uid if share.owner else "")
                by_pod[share.namespace, share.pod, uid].append(share)
        for (namespace, name, uid), shares in by_pod.items():
            start_ms = sample.start_ms + min(share.offset_ms for share in shares)
            reading = latest.setdefault((namespace, name), _Reading(uid, start_ms, sample.end_ms, fresh_ms))
            _add(reading, shares, gpu.status)
    return latest


def _add(reading: _Reading, shares: list[Share], gpu_status: str) -> None:
    """The shares that one pod has of one GPU."""
    slices_us = sum(share.gpu_us for share in shares if share.mig_profile)
    reading.device_us += slices_us or 1000 * max(share.duration_ms for share in shares)
    for share in shares:
        reading.held_us += share.gpu_us
        reading.busy_us = _sum_if_known(reading.busy_us, share.busy_gpu_us)
        reading.memory_bytes = _sum_if_known(reading.memory_bytes, share.memory_used_bytes)
        reading.reason = reading.reason or share.reason or ("" if gpu_status == "ok" else gpu_status)


def _sum_if_known(total: int | None, part: int | None) -> int | None:
    return None if total is None or part is None else total + part
