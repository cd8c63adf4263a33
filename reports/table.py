"""A report's result, apart from how it is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    totals: Sequence[Any] | None = None  # shown on screen only, so that a program can sum the rows
    notes: list[str] = field(default_factory=list[str])

    def objects(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]
