"""A namespace, a workload and a pod."""

from collections.abc import Callable
from typing import Any

import msgspec

from ..clock import DAY_MS, MINUTE_MS
from ..reports.attention import Attention, attention_at
from ..reports.charts import Chart, Span
from ..reports.group_history import HeldGpu, PodIncident, gpu_use_charts, group_incidents, held_gpus, host_memory_charts
from ..reports.pod_groups import Pod, PodGroup, Subject, Workload
from .time_range import names_a_range
from .visit import NotFound, Visit

_ALWAYS = Span(0, 2**62)
_LONGEST_LIFE_SHOWN_MS = 30 * DAY_MS


class _GroupPage(msgspec.Struct, kw_only=True):
    subject: Subject
    span: Span
    attention: Attention
    charts: list[Chart]
    incidents: list[PodIncident]


class NamespacePage(_GroupPage, kw_only=True):
    workloads: list[Workload]


class WorkloadPage(_GroupPage, kw_only=True):
    pods: list[Pod]


class PodPage(_GroupPage, kw_only=True):
    pod: Pod
    gpus: list[HeldGpu]
    namesakes: list[Pod]


def namespace_page(visit: Visit) -> NamespacePage:
    group = _existing_group(visit, Subject(visit.one_cluster(), visit.required("name")))
    common = _start_common(visit, group, visit.span)
    return NamespacePage(workloads=group.workloads(visit.span), **common())


def workload_page(visit: Visit) -> WorkloadPage:
    subject = Subject(visit.one_cluster(), visit.required("namespace"), visit.required("kind"), visit.required("name"))
    group = _existing_group(visit, subject)
    common = _start_common(visit, group, visit.span)
    return WorkloadPage(pods=group.pods(visit.span), **common())


def pod_page(visit: Visit) -> PodPage:
    """Without a `uid`, the newest pod of the name."""
    named = Subject(visit.one_cluster(), visit.required("namespace"), pod=visit.required("name"))
    of_name = visit.start(lambda: PodGroup.of(visit.store, visit.audience, named).pods(_ALWAYS))
    asked = msgspec.structs.replace(named, pod_uid=visit.query.get("uid", ""))
    group = PodGroup.of(visit.store, visit.audience, asked)
    if not (found := group.pods(_ALWAYS)):
        raise _not_found(asked)
    pod = found[0]
    group = group.narrowed_to(pod.pod_uid)
    span = visit.span if names_a_range(visit.query) else _life_of(pod, visit.latest_ms)
    common = _start_common(visit, group, span)
    namesakes = [other for other in of_name.result() if other.pod_uid != pod.pod_uid]
    return PodPage(pod=pod, gpus=held_gpus(group, span), namesakes=namesakes, **common())


def _life_of(pod: Pod, latest_ms: int) -> Span:
    end_ms = max(pod.created_ms, pod.ended_ms or latest_ms)
    start_ms = max(pod.created_ms, end_ms - _LONGEST_LIFE_SHOWN_MS)
    margin_ms = max(MINUTE_MS, (end_ms - start_ms) // 25)
    return Span(start_ms - margin_ms, max(end_ms, min(end_ms + margin_ms, latest_ms)))


def _existing_group(visit: Visit, subject: Subject) -> PodGroup:
    group = PodGroup.of(visit.store, visit.audience, subject)
    if not group.exists():
        raise _not_found(subject)
    return group


def _not_found(subject: Subject) -> NotFound:
    name = "/".join(filter(None, (subject.namespace, subject.workload, subject.pod)))
    cure = "Search for part of the name. Pods are known only while `gpuledger watch` or `run` reaches the API server."
    return NotFound(f"No pod that you may see is known for {name} in cluster {subject.cluster}", cure)


def _start_common(visit: Visit, group: PodGroup, span: Span) -> Callable[[], dict[str, Any]]:
    """The result waits for the fields of `_GroupPage`."""
    subject = group.subject
    gpu_charts, memory_charts = visit.start(gpu_use_charts, group, span), visit.start(host_memory_charts, group, span)
    incidents = visit.start(group_incidents, group, span)
    where = (subject.cluster, subject.namespace, subject.workload)
    attention = visit.start(attention_at, visit.store, visit.audience, span.to_ms, *where, pod_uid=subject.pod_uid)
    return lambda: {
        "subject": subject,
        "span": span,
        "attention": attention.result(),
        "charts": gpu_charts.result() + memory_charts.result(),
        "incidents": incidents.result(),
    }
