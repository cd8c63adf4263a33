"""GPU-hours by namespace."""

from decimal import Decimal

import msgspec

from ..clock import iso
from ..store.base import Store, load_sql
from .period import origin_notes, stored_clusters
from .table import Table


class _Line(msgspec.Struct):
    state: str
    namespace: str
    gpu_us: int
    measured_gpu_us: int
    busy_gpu_us: int | None


def hours(gpu_us: int | None) -> Decimal | None:
    return None if gpu_us is None else round(Decimal(gpu_us) / 3_600_000_000, 6)


def hours_by_namespace(store: Store) -> Table:
    clusters = stored_clusters(store)
    lines = store.rows(load_sql(__package__, "hours_by_namespace"), _Line)
    period = f"{iso(min(c.from_ms for c in clusters))} to {iso(max(c.to_ms for c in clusters))}" if clusters else ""
    return Table(
        ("state", "namespace", "gpu_hours", "busy_gpu_hours"),
        [(line.state, line.namespace, hours(line.gpu_us), hours(line.busy_gpu_us)) for line in lines],
        title=f"GPU-hours, {period or 'nothing stored yet'}",
        totals=("capacity", "", hours(sum(line.gpu_us for line in lines)), ""),
        notes=origin_notes(clusters),
    )
