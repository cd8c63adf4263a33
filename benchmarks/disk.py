"""Bytes on disk per GPU sample: two hours of the same samples in gpuledger, Prometheus and VictoriaMetrics."""

import argparse
import contextlib
import io
import shutil
import tempfile
import time
import urllib.request
from pathlib import Path

from fleet import fleet
from meters import folder_bytes

from gpuledger.sinks.clickhouse.migrate import migrate
from gpuledger.store.client import ClickHouse
from rig.processes import Process, free_port, is_listening
from rig.queries import load, rows
from rig.tools import program, run

BLOCK_MS, INTERVAL_MS = 7_200_000, 10_000
COLUMNS = """SELECT column, sum(column_data_compressed_bytes) AS bytes FROM system.parts_columns
    WHERE active AND table = 'sample_rows' GROUP BY column ORDER BY bytes DESC LIMIT 8"""


def ours(folder, records):
    with contextlib.closing(ClickHouse.embedded(folder)) as store:
        store.create_database()
        migrate(store)
        load(store, records)
        for (table,) in rows(store, "SELECT DISTINCT table FROM system.parts WHERE database = currentDatabase()"):
            store.execute("OPTIMIZE TABLE {table:Identifier} FINAL", {"table": table})
        [(total,)] = rows(store, "SELECT sum(bytes_on_disk) FROM system.parts WHERE active")
        return total, rows(store, COLUMNS)


def prometheus(folder, lines):
    (folder / "samples.txt").write_text(lines + "# EOF\n")
    command = ("tsdb", "create-blocks-from", "openmetrics", folder / "samples.txt", folder / "blocks")
    run(program("promtool", "prometheus"), *command)
    return folder_bytes(folder / "blocks")


def victoria_metrics(folder, lines):
    port = free_port()
    with Process("victoria-metrics", f"-storageDataPath={folder}", f"-httpListenAddr=127.0.0.1:{port}") as peer:
        peer.wait_until(lambda: is_listening(port), "VictoriaMetrics")
        for path, body in (
            ("api/v1/import/prometheus", lines),
            ("internal/force_flush", ""),
            ("internal/force_merge", ""),
        ):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/{path}", body.encode()).close()
            time.sleep(4)
        peer.stop()
    return folder_bytes(folder / "data") + folder_bytes(folder / "indexdb")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=200)
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    nodes = fleet(given.gpus)
    first_ms = (int(time.time() * 1000) // BLOCK_MS - 1) * BLOCK_MS
    starts_ms = range(first_ms, first_ms + BLOCK_MS, INTERVAL_MS)
    samples = [(node, node.sample(start_ms, INTERVAL_MS)) for start_ms in starts_ms for node in nodes]
    count = 8 * len(samples)
    print(f"Bytes per GPU sample, over {count:,} synthetic samples, fully merged")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        objects = [record for node in nodes for record in node.objects(first_ms)]
        total, columns = ours(folder / "ours", [*objects, *(sample for _, sample in samples)])
        print(f"  gpuledger {total / count:.1f}:", ", ".join(f"{name} {size / count:.1f}" for name, size in columns))
        if given.no_peer:
            return
        size = prometheus(folder, "".join(node.exposition(each, f" {each.start_ms // 1000}") for node, each in samples))
        print(f"  Prometheus {size / count:.1f}; ratio {total / size:.2f}")
        if shutil.which("victoria-metrics"):
            lines = "".join(node.exposition(each, f" {each.start_ms}") for node, each in samples)
            with contextlib.redirect_stdout(io.StringIO()):
                size = victoria_metrics(folder / "victoria", lines)
            print(f"  VictoriaMetrics {size / count:.1f}; ratio {total / size:.2f}")


if __name__ == "__main__":
    main()
