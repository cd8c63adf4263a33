"""Telling the ledger which buckets to rebuild. A mark must be written after the rows that it is for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from ...clock import MINUTE_MS
from ...schemas.base import BUCKET_MS
from ...store.base import Store, load_sql

# Time younger than this is not called unobserved for want of a sample: the sample may be on its way.
SILENCE_GRACE_MS = MINUTE_MS


class Mark(msgspec.Struct):
    """A row of `buckets`."""

    cluster: str
    bucket_ms: int
    marks: int = 0
    built: int = 0
    horizon_ms: int = 0
    origin: str = ""


class Extent(msgspec.Struct):
    """The stretch of a cluster's time that the ledger accounts for."""

    cluster: str
    first_ms: int
    horizon_ms: int
    origin: str


@dataclass
class Changes:
    """What a batch of records changed in one cluster."""

    buckets_ms: set[int] = field(default_factory=set[int])
    reached_ms: int = 0
    onwards_ms: int | None = None
    origin: str = ""

    def cover(self, from_ms: int, to_ms: int) -> None:
        """Time inside one bucket is accounted for."""
        self.buckets_ms.add(bucket_of(from_ms))
        self.reached_ms = max(self.reached_ms, to_ms)

    def revise(self, from_ms: int) -> None:
        """Everything that is accounted for from this moment on may read differently."""
        self.onwards_ms = from_ms if self.onwards_ms is None else min(self.onwards_ms, from_ms)


def bucket_of(time_ms: int) -> int:
    return time_ms - time_ms % BUCKET_MS


def buckets_to_mark(changes: Changes, extent: Extent | None) -> set[int]:
    known_ms = [*changes.buckets_ms, *([extent.first_ms] if extent else [])]
    if not known_ms:
        return set()
    first_ms = min(known_ms)
    old_horizon_ms = extent.horizon_ms if extent else first_ms
    horizon_ms = max(changes.reached_ms, old_horizon_ms)
    marked = set(changes.buckets_ms)
    if horizon_ms > old_horizon_ms:
        marked.update(range(bucket_of(old_horizon_ms), horizon_ms, BUCKET_MS))
    if changes.onwards_ms is not None:
        marked.update(range(max(first_ms, bucket_of(changes.onwards_ms)), horizon_ms, BUCKET_MS))
    return marked


def mark(store: Store, changes_by_cluster: Mapping[str, Changes]) -> None:
    if not changes_by_cluster:
        return
    extents = {extent.cluster: extent for extent in _extents(store)}
    write_marks(
        store,
        (
            Mark(cluster, bucket_ms, marks=1, horizon_ms=changes.reached_ms, origin=changes.origin)
            for cluster, changes in changes_by_cluster.items()
            for bucket_ms in buckets_to_mark(changes, extents.get(cluster))
        ),
    )


def mark_silence(store: Store, now_ms: int) -> None:
    """Move real clusters' accounts on by the clock, since total silence sends no record that would."""
    horizon_ms = now_ms - SILENCE_GRACE_MS
    behind = [extent for extent in _extents(store) if extent.origin == "measured" and extent.horizon_ms < horizon_ms]
    mark(store, {extent.cluster: Changes(reached_ms=horizon_ms) for extent in behind})


def write_marks(store: Store, marks: Iterable[Mark]) -> None:
    if json_lines := msgspec.json.Encoder().encode_lines(marks):
        store.insert("buckets", json_lines)


def _extents(store: Store) -> list[Extent]:
    return store.rows(load_sql(__package__, "extents"), Extent)
