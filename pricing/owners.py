"""The owner file, and the labels that say who pays where it is silent."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from ..errors import UserError
from .columns import CLUSTER_NAME, LabelPairs, label_pairs, name_condition, read_rules
from .dates import Dated, read_spans

LabelSource = Literal["pod", "namespace"]
_COST_CENTRE_LABELS = ("cost-centre", "cost-center", "cost_centre", "cost_center")
_CONDITIONS = ("cluster", "namespace", "label")


class Payer(NamedTuple):
    """Either is empty if nothing names one."""

    team: str
    cost_centre: str


class Ownership(Dated, frozen=True, kw_only=True):
    """An empty condition holds for anything."""

    cluster: str
    namespace: str
    labels: LabelPairs
    payer: Payer

    @property
    def specificity(self) -> tuple[bool, int, bool]:
        """A namespace comes first, because a pod can choose its labels but not that."""
        return bool(self.namespace), len(self.labels), bool(self.cluster)


class Owners(msgspec.Struct, frozen=True, dict=True):
    rows: tuple[Ownership, ...] = ()
    cost_centres: tuple[Ownership, ...] = ()  # rows with no condition, which give a team's usual cost centre
    label_order: tuple[LabelSource, ...] = ("pod", "namespace")
    team_label: str = "team"

    @property
    def label_keys(self) -> set[str]:
        """Every label that `owner_of` may look at."""
        return {self.team_label, *_COST_CENTRE_LABELS, *(key for row in self.rows for key, _ in row.labels)}

    def merged_labels(self, labels: Mapping[str, str], namespace_labels: Mapping[str, str]) -> dict[str, str]:
        sources = (labels if source == "pod" else namespace_labels for source in reversed(self.label_order))
        return {key: value for source in sources for key, value in source.items() if value}

    def owner_of(
        self, time_ms: int, cluster: str, namespace: str, labels: Mapping[str, str], namespace_labels: Mapping[str, str]
    ) -> Payer:
        """Raises `UserError` for a tie."""
        merged = self.merged_labels(labels, namespace_labels)
        if row := self.row_for(time_ms, cluster, namespace, merged):
            return Payer(row.payer.team, row.payer.cost_centre or self._cost_centre_of(row.payer.team, time_ms))
        team = merged.get(self.team_label, "")
        labelled = next((merged[key] for key in _COST_CENTRE_LABELS if key in merged), "")
        return Payer(team, self._cost_centre_of(team, time_ms) or labelled)

    @functools.cached_property
    def _by_namespace(self) -> dict[str, list[Ownership]]:
        rows: dict[str, list[Ownership]] = defaultdict(list)
        for row in self.rows:
            rows[row.namespace].append(row)
        return rows

    def row_for(self, time_ms: int, cluster: str, namespace: str, labels: Mapping[str, str]) -> Ownership | None:
        matching = [
            row
            for name in (namespace, "")
            for row in self._by_namespace.get(name, ())
            if row.holds_at(time_ms)
            and row.cluster in ("", cluster.lower())
            and all(labels.get(key, "").lower() == value for key, value in row.labels)
        ]
        if not matching:
            return None
        best = max(matching, key=lambda row: row.specificity)
        for row in matching:
            if row.specificity == best.specificity and row.payer != best.payer:
                cause = f"Lines {best.line} and {row.line} of the owners tie for a pod in {cluster}/{namespace}"
                raise UserError(cause, "Add a row with the conditions of both, or one for the namespace.")
        return best

    def _cost_centre_of(self, team: str, time_ms: int) -> str:
        rows = (row for row in self.cost_centres if row.payer.team == team and row.holds_at(time_ms))
        return next((row.payer.cost_centre for row in rows), "")


def read_owners(path: Path, zone: tzinfo) -> Owners:
    """Dates without a zone are in `zone`."""
    rows = read_rules(path, ("team",), ("cost_centre", *_CONDITIONS, "from", "to"))
    conditional = [any(row[column] for column in _CONDITIONS) for row in rows]
    for row, has_condition in zip(rows, conditional, strict=True):
        if not row["team"]:
            raise row.error("team", "but every row needs one", "Name the team that pays.")
        if not has_condition and not row["cost_centre"]:
            cure = "Give it a cluster, namespace or label; a namespace of * takes all that no other row does."
            raise row.error("team", "and the row matches nothing", cure)
    conditions = [
        (
            name_condition(row, "cluster", CLUSTER_NAME),
            name_condition(row, "namespace", "[a-z0-9-]+"),
            label_pairs(row, "label"),
        )
        for row in rows
    ]
    matches = [each if has else row["team"] for row, each, has in zip(rows, conditions, conditional, strict=True)]
    read = [
        Ownership(
            line=row.line,
            from_ms=from_ms,
            to_ms=to_ms,
            cluster=cluster,
            namespace=namespace,
            labels=labels,
            payer=Payer(row["team"], row["cost_centre"]),
        )
        for row, (cluster, namespace, labels), (from_ms, to_ms) in zip(
            rows, conditions, read_spans(rows, matches, zone), strict=True
        )
    ]
    return Owners(
        tuple(row for row, has in zip(read, conditional, strict=True) if has),
        tuple(row for row, has in zip(read, conditional, strict=True) if not has),
    )
