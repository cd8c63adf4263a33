"""The processor and the sink on real Kafka."""

import random
import signal
import time

import msgspec

from gpuledger.schemas import NodeSample, decode, encode
from rig.queries import rows
from rig.records import T0, held, pod, sample

QUICK = ("--checkpoint-interval", 0.5)


def test_bad_messages_are_set_aside_with_their_reason_and_the_stream_goes_on(topics, clickhouse_url, store, start):
    good = sample(0, held("web", "uid-1"))
    fields = msgspec.to_builtins(good)
    key = good.key.encode()
    bad = {
        "malformed": (key, b"\xff{not json"),
        "crosses a 15-minute edge": (key, msgspec.json.encode(fields | {"start_ms": T0 - 5000})),
        "in the future": (key, msgspec.json.encode(fields | {"start_ms": T0 + 900_000 * 10**6})),
        "key must be": (b"elsewhere", encode(good)),
        "Invalid value 'gossip'": (key, b'{"type": "gossip", "version": 1, "cluster": "test"}'),
    }
    with_added_field = (key, msgspec.json.encode(fields | {"added_later": [1]}))
    refused_by_clickhouse = sample(10_000, held("forbidden", "uid-2"))
    store.execute("ALTER TABLE sample_rows ADD CONSTRAINT c CHECK NOT has(shares.pod, 'forbidden')")
    topics.send("telemetry", [*bad.values(), with_added_field, refused_by_clickhouse, sample(20_000)])

    services = [
        start("sink", *topics.arguments, "--clickhouse", clickhouse_url),
        start("process", *topics.arguments, *QUICK),
    ]
    services[0].wait_until(topics.is_drained, "the pipeline")

    letters = [decode(message) for message in topics.read("dead-letters")]
    for reason, (_, value) in bad.items():
        assert [letter.service for letter in letters if letter.message == value and reason in letter.reason] == [
            "process"
        ]
    [refused] = [letter for letter in letters if letter.service == "sink"]
    assert "VIOLATED_CONSTRAINT" in refused.reason
    assert decode(refused.message).start_ms == refused_by_clickhouse.start_ms
    assert [service.stop() for service in services] == [0, 0]
    assert rows(store, "SELECT pods FROM gpu_samples ORDER BY start") == [(["team-a/web"],), ([],)]
    assert rows(store, "SELECT pod, gpu_seconds FROM ledger WHERE state = 'held'") == [("web", 10)]


def test_a_newer_version_stops_the_worker_with_nothing_skipped(topics, start):
    newer = (sample(0).key.encode(), b'{"type": "unheard_of", "version": 2, "cluster": "test"}')
    topics.send("telemetry", [newer, sample(0)])
    worker = start("process", *topics.arguments, *QUICK)
    assert worker.popen.wait(90) == 1
    assert "offset 0: the record has version 2" in worker.output
    assert "Traceback" not in worker.output
    assert topics.lag("process", "telemetry") == 2
    assert topics.read("dead-letters") == []


def test_the_join_loses_nothing_while_workers_die_join_and_leave(topics, start):
    """Each pod is announced once, a round before its samples, so a worker that lost its memory joins wrongly."""
    dice = random.Random(1)
    nodes = [f"node-{number}" for number in range(8)]
    expected = {}

    def send_round(number):
        records = [pod(f"pod-{number + 1}", f"uid-{node}-{number + 1}", node=node) for node in nodes]
        for step in range(40 if number else 0):
            for node in nodes:
                records.append(sample(10_000 * (40 * number + step), held(f"pod-{number}"), node=node))
                expected[node, records[-1].start_ms] = f"uid-{node}-{number}"
        topics.send("telemetry", records)

    def new_worker():
        worker = start("process", *topics.arguments, *QUICK)
        worker.wait_for_output("Processing")
        return worker

    send_round(0)
    workers = [new_worker()]
    for number, fault in enumerate(("join", signal.SIGTERM, "join", signal.SIGKILL, "join", signal.SIGTERM), start=1):
        send_round(number)
        time.sleep(dice.uniform(0, 1.5))
        if fault == "join":
            workers.append(new_worker())
        else:
            assert workers.pop(0).stop(fault) == (0 if fault == signal.SIGTERM else -fault)
    send_round(7)
    workers[0].wait_until(lambda: not topics.lag("process", "telemetry"), "the backlog")

    joined = {
        ((each.node, each.start_ms), each.gpus[0].shares[0].owner and each.gpus[0].shares[0].owner.pod_uid)
        for each in map(decode, topics.read("samples"))
        if isinstance(each, NodeSample)
    }
    assert joined == set(expected.items())
