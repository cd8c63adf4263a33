"""Numbered SQL migrations. Every statement can be repeated, so an interrupted or concurrent run does no harm."""

import re
from importlib import resources

import msgspec

from ...errors import UserError
from ...store.base import Store, load_sql
from ...store.replication import replication_of, with_replicated_engine


class _Applied(msgspec.Struct):
    name: str


def migrate(store: Store) -> list[str]:
    """Bring the schema up to date, and return the names of the migrations applied."""
    assert __package__
    files = {file.name.removesuffix(".sql"): file for file in (resources.files(__package__) / "migrations").iterdir()}
    replicated = replication_of(store).replicated

    def execute(statement: str) -> None:
        store.execute(with_replicated_engine(statement) if replicated else statement)

    execute(load_sql(__package__, "migrations_table"))
    applied = {row.name for row in store.rows(load_sql(__package__, "applied_migrations"), _Applied)}
    if unknown := applied - files.keys():
        raise UserError(f"A newer gpuledger has migrated this database ({max(unknown)})", "Upgrade gpuledger here too.")
    pending = sorted(files.keys() - applied)
    for name in pending:
        without_comments = re.sub(r"(?m)^\s*--.*$", "", files[name].read_text())
        for statement in re.split(r"(?m);$", without_comments):
            if statement.strip():
                execute(statement)
        store.insert("migrations", msgspec.json.encode(_Applied(name)))
    return pending
