"""The watcher's picture of the cluster. Each method takes what the API said and returns the records to send."""

from collections import defaultdict
from typing import TypeVar

from msgspec import structs

from ..schemas import NodeState, PodState
from ..schemas.base import Labels, Origin, Record
from ..schemas.objects import Heartbeat, Roster
from . import kube_objects as kube
from .kube_records import cluster_event, node_state, pod_state
from .owners import Workload

_DELETED_PODS_KEPT = 10_000

_State = TypeVar("_State", PodState, NodeState)


class ClusterView:
    def __init__(self, cluster: str, origin: Origin = "measured") -> None:
        self.cluster = cluster
        self._origin: Origin = origin
        self.pods: dict[str, PodState] = {}
        self.nodes: dict[str, NodeState] = {}
        self._namespace_labels: dict[str, Labels] = {}
        self._uid_by_name: dict[tuple[str, str], str] = {}
        self._deleted_pods: dict[str, PodState] = {}  # their Events can come later
        self._event_versions: dict[str, str] = {}

    def namespace_seen(self, namespace: kube.KubeObject, now_ms: int) -> list[Record]:
        name, labels = namespace.metadata.name, namespace.metadata.labels
        if self._namespace_labels.get(name) == labels:
            return []
        self._namespace_labels[name] = labels
        residents = [pod for pod in self.pods.values() if pod.namespace == name]
        relabelled = (structs.replace(pod, namespace_labels=labels, seen_ms=now_ms) for pod in residents)
        return [record for pod in relabelled for record in self._pod_changed(pod)]

    def namespace_gone(self, name: str) -> None:
        self._namespace_labels.pop(name, None)

    def namespaces_listed(self, names: set[str]) -> None:
        self._namespace_labels = {name: labels for name, labels in self._namespace_labels.items() if name in names}

    def pod_seen(self, pod: kube.Pod, workload: Workload, now_ms: int, *, deleted: bool = False) -> list[Record]:
        labels = self._namespace_labels.get(pod.metadata.namespace, {})
        state = pod_state(self.cluster, pod, workload, labels, now_ms)
        state.deleted = deleted
        return self._pod_changed(state)

    def pods_listed(self, uids: set[str], now_ms: int) -> list[Record]:
        """After a full list: close the pods that went meanwhile, and tell the processors which are left."""
        gone = [structs.replace(pod, deleted=True, seen_ms=now_ms) for uid, pod in self.pods.items() if uid not in uids]
        records = [record for pod in gone for record in self._pod_changed(pod)]
        places: dict[tuple[str, str], list[str]] = defaultdict(list)
        places |= {(node, ""): [] for node in self.nodes} | {("", name): [] for name in self._namespace_labels}
        for pod in self.pods.values():
            places[pod.node, "" if pod.node else pod.namespace].append(pod.uid)
        return records + [
            Heartbeat(cluster=self.cluster, node=node, namespace=namespace, seen_ms=now_ms, pod_uids=alive)
            for (node, namespace), alive in places.items()
        ]

    def node_seen(self, node: kube.Node, now_ms: int, *, deleted: bool = False) -> list[Record]:
        state = node_state(self.cluster, node, self._origin, now_ms)
        state.deleted = deleted
        return self._node_changed(state)

    def nodes_listed(self, names: set[str], now_ms: int) -> list[Record]:
        gone = [structs.replace(n, deleted=True, seen_ms=now_ms) for name, n in self.nodes.items() if name not in names]
        return [*(record for node in gone for record in self._node_changed(node)), self.roster(now_ms)]

    def roster(self, now_ms: int) -> Roster:
        return Roster(cluster=self.cluster, seen_ms=now_ms, nodes=sorted(self.nodes))

    def heartbeats(self, now_ms: int) -> list[Record]:
        waiting = {pod.namespace for pod in self.pods.values() if not pod.node}
        return [
            *(Heartbeat(cluster=self.cluster, node=node, seen_ms=now_ms) for node in self.nodes),
            *(Heartbeat(cluster=self.cluster, namespace=namespace, seen_ms=now_ms) for namespace in waiting),
        ]

    def event_seen(self, event: kube.Event, now_ms: int) -> list[Record]:
        if self._event_versions.get(event.metadata.uid) == event.metadata.resource_version:
            return []
        self._event_versions[event.metadata.uid] = event.metadata.resource_version
        about = event.involved_object
        node, uid = (about.name if about.kind == "Node" else ""), about.uid
        if about.kind == "Pod":
            uid = uid or self._uid_by_name.get((about.namespace, about.name), "")  # a taint eviction names no UID
            pod = self.pods.get(uid) or self._deleted_pods.get(uid)
            node = (pod.node if pod else "") or event.source.host
        return [cluster_event(self.cluster, event, node, uid, now_ms)]

    def event_gone(self, uid: str) -> None:
        self._event_versions.pop(uid, None)

    def events_listed(self, uids: set[str]) -> None:
        self._event_versions = {uid: version for uid, version in self._event_versions.items() if uid in uids}

    def _pod_changed(self, state: PodState) -> list[Record]:
        before = self.pods.get(state.uid)
        if not _is_news(state, before):
            return []
        if state.deleted:
            self._bury(state)
        else:
            self.pods[state.uid] = state
            self._uid_by_name[state.namespace, state.name] = state.uid
        if before and state.node and not before.node:
            return [state, structs.replace(state, closes_pending=True)]
        return [state]

    def _bury(self, state: PodState) -> None:
        self.pods.pop(state.uid, None)
        self._deleted_pods[state.uid] = state
        if len(self._deleted_pods) > _DELETED_PODS_KEPT:
            oldest = self._deleted_pods.pop(next(iter(self._deleted_pods)))
            if self._uid_by_name.get((oldest.namespace, oldest.name)) == oldest.uid:
                del self._uid_by_name[oldest.namespace, oldest.name]

    def _node_changed(self, state: NodeState) -> list[Record]:
        if not _is_news(state, self.nodes.get(state.node)):
            return []
        if state.deleted:
            self.nodes.pop(state.node, None)
        else:
            self.nodes[state.node] = state
        return [state]


def _is_news(state: _State, before: _State | None) -> bool:
    """Also moves `seen_ms` past the version before, since it orders and identifies versions."""
    if before is None:
        return True
    state.seen_ms = max(state.seen_ms, before.seen_ms + 1)
    return structs.replace(state, seen_ms=before.seen_ms) != before
