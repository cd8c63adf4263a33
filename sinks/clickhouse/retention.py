"""How long rows are kept. The setting lives in the tables' own TTL, so it holds until it is set again."""

from typing import Literal

import msgspec

from ...store.base import Store, load_sql

Subject = Literal["samples", "ledger", "incidents"]
FOR_EVER = 0

# Table, and the statement that sets its TTL.
_TABLES: dict[Subject, dict[str, str]] = {
    "samples": {"sample_rows": "expire_by_received", "event_rows": "expire_by_received"},
    "ledger": {"ledger_rows": "expire_by_start"},
    "incidents": {"incident_rows": "expire_by_time"},
}


class _Retention(msgspec.Struct):
    days: int


def retention_days(store: Store) -> dict[Subject, int]:
    return {subject: _days_of(store, next(iter(tables))) for subject, tables in _TABLES.items()}


def set_retention(store: Store, subject: Subject, days: int) -> None:
    for table, expire in _TABLES[subject].items():
        if _days_of(store, table) != days:  # a change rewrites the table's parts
            statement = "keep_for_ever" if days == FOR_EVER else expire
            store.execute(load_sql(__package__, statement), {"table": table, "days": days})


def _days_of(store: Store, table: str) -> int:
    return store.rows(load_sql(__package__, "retention_of"), _Retention, {"table": table})[0].days
