"""What the store covers."""

from collections.abc import Sequence

import msgspec

from ..store.base import Store, load_sql

_ORIGIN_NOTES = {
    "simulated": "Cluster {} is simulated: none of it was measured.",
    "replayed": "Cluster {} is a replayed trace: its placement on nodes is invented.",
}


class StoredCluster(msgspec.Struct):
    cluster: str
    from_ms: int
    to_ms: int
    origin: str


def stored_clusters(store: Store) -> list[StoredCluster]:
    return store.rows(load_sql(__package__, "stored_clusters"), StoredCluster)


def origin_notes(clusters: Sequence[StoredCluster]) -> list[str]:
    """Every report says so when its data was not measured."""
    return [_ORIGIN_NOTES[each.origin].format(each.cluster) for each in clusters if each.origin in _ORIGIN_NOTES]
