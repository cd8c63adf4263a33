"""Many agents' traffic from one process: each record is a produce request of its own, built beforehand."""

import select
import socket
import struct
import threading
import time

from aiokafka.partitioner import DefaultPartitioner
from aiokafka.record.default_records import DefaultRecordBatchBuilder

from gpuledger.schemas import encode

_ZSTD, _PRODUCE, _PRODUCE_VERSION, _ALL_REPLICAS = 4, 0, 7, -1
_CONNECTIONS = 32


def produce_request(topics, record):
    key, topic = record.key.encode(), f"{topics.prefix}.telemetry".encode()
    partitions = list(range(topics.partitions))
    builder = DefaultRecordBatchBuilder(2, _ZSTD, False, -1, -1, -1, 2**20)
    builder.append(0, int(time.time() * 1000), key, encode(record), [])
    batch = builder.build()
    header = struct.pack(">hhih", _PRODUCE, _PRODUCE_VERSION, 0, -1)
    target = struct.pack(f">hhiih{len(topic)}s", -1, _ALL_REPLICAS, 30_000, 1, len(topic), topic)
    body = (
        header + target + struct.pack(">iii", 1, DefaultPartitioner()(key, partitions, partitions), len(batch)) + batch
    )
    return struct.pack(">i", len(body)) + body


def send_on_time(address, timed_requests):
    """Returns the thread that sends each (epoch seconds, node number, request) when it is due."""
    host, port = address.split(":")

    def send():
        connections = [socket.create_connection((host, int(port))) for _ in range(_CONNECTIONS)]
        for number, (due, node_number, request) in enumerate(timed_requests):
            time.sleep(max(0, due - time.time()))
            connection = connections[node_number % _CONNECTIONS]
            connection.sendall(request)
            if number % 7 == 0 and select.select([connection], [], [], 0)[0]:
                connection.recv(2**16)  # the benchmark checks the rows stored, not the replies
        time.sleep(2)
        for connection in connections:
            connection.close()

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    return thread
