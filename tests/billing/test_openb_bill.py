"""The openb replay, priced, against totals computed here straight from the file."""

import csv
import json
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from zoneinfo import ZoneInfo

import pytest

from rig.processes import gpuledger

START = datetime(2023, 1, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("timezone", "month"),
    [("UTC", None), ("Asia/Kolkata", 4), ("America/New_York", 3)],  # clocks change on 12 March
)
def test_held_cost_matches_the_file_to_the_cent(shared, openb_data, tmp_path, timezone, month):
    def second(month, day):
        return int(datetime(2023, month, day, tzinfo=ZoneInfo(timezone)).timestamp() - START)

    first, last = (second(month, 1), second(month + 1, 1)) if month else (0, 10**9)
    change = second(month or 5, 20)
    expected = Decimal(0)
    with shared("traces/openb_pod_list_default.csv").open() as file:
        for row in filter(lambda row: row["scheduled_time"], csv.DictReader(file)):
            for begin, end, price in ((first, change, "2.37"), (change, last, "3.119")):
                seconds = max(0, min(end, int(row["deletion_time"])) - max(begin, int(row["scheduled_time"])))
                expected += int(row["num_gpu"]) * int(row["gpu_milli"]) * seconds * Decimal(price)
    prices = tmp_path / "prices.csv"
    prices.write_text(f"model,price_per_gpu_hour,from\n*,2.37,\n*,3.119,2023-0{month or 5}-20\n")
    period = ("--month", f"2023-0{month}") if month else ()
    arguments = ("--data", openb_data, "--prices", prices, "--timezone", timezone, *period, "--format", "json")
    rows = json.loads(gpuledger("chargeback", *arguments).stdout, parse_float=Decimal)
    held = sum(row["cost"] for row in rows if row["state"] == "held")
    assert held == (expected / 3_600_000).quantize(Decimal("0.01"), ROUND_HALF_UP) > 0
