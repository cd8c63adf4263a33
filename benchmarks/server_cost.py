"""Server CPU and memory per GPU sample, freshness, and catching up, beside Prometheus scraping the same fields."""

import argparse
import contextlib
import io
import statistics
import tempfile
import threading
import time
from pathlib import Path

from agents import produce_request, send_on_time
from fleet import fleet
from meters import cpu_seconds, peak_mib, used_over
from peers import scrape_cost
from stack import Stack

from gpuledger.sinks.clickhouse.ledger import dirty_buckets, rebuild
from gpuledger.sinks.clickhouse.marks import Changes, mark
from rig.processes import wait_until


def catching_up(stack, nodes, interval_ms, samples):
    """GPU samples a second from a backlog. It also warms everything up."""
    rounds = max(2, samples // (8 * len(nodes)))
    first_ms = int(time.time() * 1000) // interval_ms * interval_ms - rounds * interval_ms
    stack.topics.send("telemetry", [record for node in nodes for record in node.objects(first_ms)])
    for step in range(rounds):
        stack.topics.send("telemetry", [node.sample(first_ms + step * interval_ms, interval_ms) for node in nodes])
    total = rounds * 8 * len(nodes)
    stack.start_services()
    began_at = wait_until(lambda: (count := stack.stored()) > total / 10 and count, "the first rows", 600, 0.5)
    began = time.time()
    wait_until(lambda: stack.stored() >= total, "the backlog", 900, 0.5)
    return (total - began_at) / (time.time() - began)


def wait_for_rest(stack):
    """The backlog's buckets are rebuilt once more, which is no part of the steady cost."""
    time.sleep(30)
    server = {"ClickHouse": stack.processes["ClickHouse"]}
    wait_until(lambda: used_over(3, server)["ClickHouse"][0] < 0.3, "ClickHouse to rest", 600)


def steady(stack, nodes, interval_ms, seconds):
    """Nodes send evenly over each interval. Returns what each process used, and the delays of one node's rows."""
    rounds = (seconds * 1000 + 10_000) // interval_ms + 1
    building_seconds = 5 + rounds * len(nodes) / 1500
    first_ms = int((time.time() + building_seconds) * 1000) // interval_ms * interval_ms
    requests = [
        (due_ms / 1000, number, produce_request(stack.topics, node.sample(start_ms, interval_ms)))
        for start_ms in range(first_ms, first_ms + rounds * interval_ms, interval_ms)
        for number, node in enumerate(nodes)
        for due_ms in [start_ms + interval_ms + interval_ms * number // len(nodes)]
    ]
    late_seconds = max(0, time.time() - requests[0][0])
    requests = [(due + late_seconds, *rest) for due, *rest in requests]
    before = stack.stored()
    sender = send_on_time(stack.topics.address, requests)
    time.sleep(max(0, requests[0][0] + 10 - time.time()))

    delays, measured = [], threading.Event()

    def watch_delays():
        # Records are stored in about the order sent, so the oldest one still missing gives the delay.
        while not measured.wait(0.7):
            oldest_missing = min((stack.stored() - before) // 8, len(requests) - 1)
            delays.append(time.time() - requests[oldest_missing][0])

    threading.Thread(target=watch_delays, daemon=True).start()
    used = used_over(seconds, stack.processes)
    measured.set()
    sender.join()
    wait_until(lambda: stack.stored() >= before + 8 * len(requests), "every sample", 600, 1)
    return used, delays


def rebuild_cost(stack):
    """CPU microseconds per GPU sample of the rebuild that follows a bucket's close, which a short run can miss.

    Also its seconds on the clock per GPU sample.
    """
    stack.processes.pop("sink").stop()
    mark(stack.store, {"benchmark": Changes(onwards_ms=0)})
    before, began = cpu_seconds(stack.processes["ClickHouse"]), time.time()
    rebuild(stack.store, dirty_buckets(stack.store))
    took, samples = time.time() - began, stack.stored()
    return (cpu_seconds(stack.processes["ClickHouse"]) - before) * 1e6 / samples, took / samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus", type=int, default=100_000)
    parser.add_argument("--interval", type=int, default=10, help="seconds")
    parser.add_argument("--seconds", type=int, default=60, help="how long to measure")
    parser.add_argument("--backlog", type=int, default=1_000_000, help="GPU samples")
    parser.add_argument("--no-peer", action="store_true")
    given = parser.parse_args()
    nodes, per_second = fleet(given.gpus), given.gpus / given.interval
    print(f"{given.gpus:,} synthetic GPUs every {given.interval} s: {per_second:,.0f} GPU samples a second", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.redirect_stdout(io.StringIO()), Stack(Path(folder)) as stack:
            backlog_rate = catching_up(stack, nodes, given.interval * 1000, given.backlog)
            wait_for_rest(stack)
            used, delays = steady(stack, nodes, given.interval * 1000, given.seconds)
            closing_us, closing_seconds = rebuild_cost(stack)
            server_peak_mib = peak_mib(stack.processes["ClickHouse"])
        cost_us = {name: cpu * 1e6 / (per_second * given.seconds) for name, (cpu, _) in used.items()}
        for name, (_, resident_mib) in used.items():
            print(f"  {name:22}{cost_us[name]:7.1f} µs {resident_mib:7.0f} MiB")
        print(f"  {'closing a bucket':22}{closing_us:7.1f} µs")
        total_us, total_mib = sum(cost_us.values()) + closing_us, sum(mib for _, mib in used.values())
        print(f"  {'gpuledger':22}{total_us:7.1f} µs {total_mib:7.0f} MiB")
        halves = (statistics.fmean(half) for half in (delays[: len(delays) // 2], delays[len(delays) // 2 :]))
        print("  delay to gpu_samples: worst {:.1f} s; mean {:.1f} s, then {:.1f} s".format(max(delays), *halves))
        print(f"  a full bucket at that pace: {closing_seconds * per_second * 900:.0f} s to rebuild")
        print(f"  ClickHouse at its peak: {server_peak_mib:.0f} MiB")
        print(f"  catching up: {backlog_rate:,.0f} GPU samples a second", flush=True)
        if not given.no_peer:
            with contextlib.redirect_stdout(io.StringIO()):
                peer_us, peer_mib = scrape_cost(Path(folder), given.gpus, given.interval, given.seconds)
            print(f"  {'Prometheus':22}{peer_us:7.1f} µs {peer_mib:7.0f} MiB")
            print(f"  ratio to Prometheus: CPU {total_us / peer_us:.2f}, memory {total_mib / peer_mib:.2f}")


if __name__ == "__main__":
    main()
