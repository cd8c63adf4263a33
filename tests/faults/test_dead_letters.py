"""Messages that cannot be used are set aside, listed and sent again."""

import asyncio
import json

import msgspec

from gpuledger.schemas import decode, encode
from gpuledger.transport.outbox import open_outbox
from rig.processes import gpuledger, refusal
from rig.queries import rows
from rig.records import T0, held, pod, sample

QUICK = ("--checkpoint-interval", 0.5)


def send_as_a_watcher(topics, records):
    async def send():
        async with open_outbox(topics.settings, "watch") as outbox:
            await outbox.put_telemetry(records)

    asyncio.run(send())


def test_bad_messages_are_set_aside_with_their_reason_and_can_be_sent_again(topics, clickhouse_url, store, start):
    def listed():
        return json.loads(gpuledger("dead-letters", *topics.arguments, "--format", "json").stdout)

    good = sample(0, held("web", "uid-1"))
    fields = msgspec.to_builtins(good)
    key = good.key.encode()
    bad = {
        "malformed": (key, b"\xff{not json"),
        "crosses a 15-minute edge": (key, msgspec.json.encode(fields | {"start_ms": T0 - 5000})),
        "in the future": (key, msgspec.json.encode(fields | {"start_ms": T0 + 900_000 * 10**6})),
        "key must be": (b"elsewhere", encode(sample(30_000, held("misplaced", "uid-3")))),
        "Invalid value 'gossip'": (key, b'{"type": "gossip", "version": 1, "cluster": "test"}'),
    }
    with_added_field = (key, msgspec.json.encode(fields | {"added_later": [1]}))
    refused_by_clickhouse = sample(10_000, held("forbidden", "uid-2"))
    store.execute("ALTER TABLE sample_rows ADD CONSTRAINT c CHECK NOT has(shares.pod, 'forbidden')")
    topics.send("telemetry", [*bad.values(), with_added_field, refused_by_clickhouse, sample(20_000)])
    topics.send("samples", [sample(900_000 * 10**6)])
    large, too_large = (pod(f"of-{size}", f"uid-{size}", message="x" * size) for size in (1_500_000, 5_000_000))
    send_as_a_watcher(topics, [large, too_large])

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
    refused, ahead = sorted((each for each in letters if each.service == "sink"), key=lambda each: each.reason)
    assert "VIOLATED_CONSTRAINT" in refused.reason
    assert decode(refused.message).start_ms == refused_by_clickhouse.start_ms
    assert "in the future" in ahead.reason
    assert rows(store, "SELECT pods FROM gpu_samples ORDER BY start") == [(["team-a/web"],), ([],)]
    first_listing = listed()
    assert sorted(each["service"] for each in first_listing) == ["process"] * 5 + ["sink"] * 2 + ["watch"] * 2
    [cut] = [each["id"] for each in first_listing if each["size_bytes"] == 4_000_000]
    assert "only its start was kept" in refusal("dead-letters", *topics.arguments, "--resend", f" {cut.upper()}, ")
    assert "has the ID 12ab" in refusal("dead-letters", *topics.arguments, "--resend", "12ab")

    store.execute("ALTER TABLE sample_rows DROP CONSTRAINT c")
    for _ in range(2):  # the large record is set aside once more, on its way out of the processor
        assert f"Left {cut}" in gpuledger("dead-letters", *topics.arguments, "--resend", "all").stderr
        services[0].wait_until(topics.is_drained, "the pipeline")
    assert sorted(each["service"] for each in listed()) == ["process"] * 4 + ["sink", "watch"]
    assert [service.stop() for service in services] == [0, 0]
    assert rows(store, "SELECT pod FROM pods") == [(large.name,)]
    billed = rows(store, "SELECT pod, gpu_seconds FROM ledger WHERE state = 'held' ORDER BY pod")
    assert billed == [("forbidden", 10), ("misplaced", 10), ("web", 10)]


def test_a_newer_version_stops_the_worker_with_nothing_skipped(topics, start):
    newer = (sample(0).key.encode(), b'{"type": "unheard_of", "version": 2, "cluster": "test"}')
    topics.send("telemetry", [newer, sample(0)])
    worker = start("process", *topics.arguments, *QUICK)
    assert worker.popen.wait(90) == 1
    assert "offset 0: the record has version 2" in worker.output
    assert "Traceback" not in worker.output
    assert topics.lag("process", "telemetry") == 2
    assert topics.read("dead-letters") == []
