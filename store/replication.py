"""A database with replicas. The ledger's rebuild must see every confirmed insert, whichever server answers it."""

import re

import msgspec

from ..errors import UserError
from .base import Store, load_sql

_QUORUM_TIMEOUT_MS = 60_000


class Replication(msgspec.Struct):
    replicated: int = 0
    shared: int = 0


class _Replicas(msgspec.Struct):
    replicas: int
    shards: int


def replication_of(store: Store) -> Replication:
    return store.rows(load_sql(__package__, "replication"), Replication)[0]


def with_replicated_engine(statement: str) -> str:
    return re.sub(r"(?m)(^|\s)ENGINE = (\w*MergeTree)\b", r"\1ENGINE = Replicated\2", statement)


def quorum_settings(store: Store) -> dict[str, int]:
    """With a mere majority, a replica could see a bucket's mark before its samples, and build it short for good."""
    [found] = store.rows(load_sql(__package__, "replicas"), _Replicas)
    if found.shards > 1:
        raise UserError(f"This database has {found.shards} shards", "Create it on the replicas of one shard.")
    return {"insert_quorum": found.replicas, "insert_quorum_timeout": _QUORUM_TIMEOUT_MS}
