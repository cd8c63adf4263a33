"""The price file."""

import functools
import re
from collections.abc import Mapping
from datetime import tzinfo
from decimal import Decimal
from pathlib import Path

import msgspec

from ..errors import UserError
from .amounts import PRICE, read_amounts
from .columns import ANY, CLUSTER_NAME, LabelPairs, condition, label_pairs, name_condition, read_rules
from .dates import Dated, read_spans

_BRANDS = {"nvidia", "tesla", "geforce"}


@functools.lru_cache(maxsize=4096)
def model_words(name: str) -> frozenset[str]:
    """A typed name matches a model that has all its words. The view `ledger_costs` splits names in the same way."""
    return frozenset(re.findall("rtx|sxm|[a-z0-9]+", name.lower().replace(" gb", "gb"))) - _BRANDS


class Price(Dated, frozen=True, kw_only=True):
    """An empty condition holds for anything."""

    model: str
    cluster: str
    node_labels: LabelPairs
    mig_profile: str
    per_gpu_hour: Decimal

    @property
    def specificity(self) -> int:
        """More conditions win, and then more words of the model's name."""
        words = len(model_words(self.model))
        return 1000 * (bool(words) + bool(self.cluster) + len(self.node_labels) + bool(self.mig_profile)) + words

    def matches(self, cluster: str, gpu_model: str, node_labels: Mapping[str, str], mig_profile: str) -> bool:
        return (
            model_words(self.model) <= model_words(gpu_model)
            and self.cluster in ("", cluster.lower())
            and self.mig_profile in ("", mig_profile.lower())
            and all(node_labels.get(key, "").lower() == value for key, value in self.node_labels)
        )


class Prices(msgspec.Struct, frozen=True):
    currency: str
    rows: tuple[Price, ...]

    @property
    def node_label_keys(self) -> set[str]:
        return {key for row in self.rows for key, _ in row.node_labels}

    def per_gpu_hour(
        self, time_ms: int, cluster: str, gpu_model: str, node_labels: Mapping[str, str], mig_profile: str
    ) -> Decimal | None:
        """For a whole GPU; a part of one pays its fraction of this. Raises `UserError` for a tie."""
        row = self.row_for(time_ms, cluster, gpu_model, node_labels, mig_profile)
        return row.per_gpu_hour if row else None

    def row_for(
        self, time_ms: int, cluster: str, gpu_model: str, node_labels: Mapping[str, str], mig_profile: str
    ) -> Price | None:
        matching = [
            r for r in self.rows if r.holds_at(time_ms) and r.matches(cluster, gpu_model, node_labels, mig_profile)
        ]
        if not matching:
            return None
        best = max(matching, key=lambda row: row.specificity)
        for row in matching:
            if row.specificity == best.specificity and row.per_gpu_hour != best.per_gpu_hour:
                cause = f"Lines {best.line} and {row.line} of the prices tie for {gpu_model} in cluster {cluster}"
                raise UserError(cause, "Add a row with the conditions of both.")
        return best


def read_prices(path: Path, zone: tzinfo) -> Prices:
    """Dates without a zone are in `zone`."""
    rows = read_rules(path, ("model", PRICE), ("currency", "from", "to", "cluster", "node_label", "mig_profile"))
    for row in rows:
        if row["model"] != ANY and not model_words(condition(row, "model")):
            raise row.error("model", "which names no model", f"Write one like h100, or {ANY} for any.")
    currency, amounts = read_amounts(rows)
    matches = [
        (
            model_words(row["model"]),
            name_condition(row, "cluster", CLUSTER_NAME),
            label_pairs(row, "node_label"),
            re.sub(r"^(nvidia\.com/)?mig[- ]", "", condition(row, "mig_profile")),
        )
        for row in rows
    ]
    prices = (
        Price(
            line=row.line,
            from_ms=from_ms,
            to_ms=to_ms,
            model=row["model"],
            cluster=cluster,
            node_labels=node_labels,
            mig_profile=mig_profile,
            per_gpu_hour=amount,
        )
        for row, (_, cluster, node_labels, mig_profile), (from_ms, to_ms), amount in zip(
            rows, matches, read_spans(rows, matches, zone), amounts, strict=True
        )
    )
    return Prices(currency, tuple(prices))
