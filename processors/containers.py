"""Giving names to the containers that a node knows only by their IDs."""

from ..schemas.usage import NodeUsage
from .pods import PodBook


def name_containers(usage: NodeUsage, pods: PodBook) -> None:
    for used in usage.containers:
        if pod := pods.by_uid.get(used.pod_uid):
            used.namespace, used.pod = pod.state.namespace, pod.state.name
            used.container = next((c.name for c in pod.state.containers if c.container_id == used.container_id), "")
