"""Kafka, ClickHouse, one processor and one sink, each a real process."""

import contextlib

from gpuledger.store.client import ClickHouse
from rig.clickhouse import Server
from rig.kafka import Broker, Topics
from rig.processes import GPULEDGER, Process
from rig.queries import rows


class Stack(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        for name in ("kafka", "clickhouse"):
            (folder / name).mkdir()
        self.processes = {
            "broker": self.enter_context(Broker(folder / "kafka")),
            "ClickHouse": self.enter_context(Server(folder / "clickhouse")),
        }
        self.topics = Topics(self.processes["broker"].address, "gpuledger", partitions=8)
        self.store = ClickHouse.server(self.processes["ClickHouse"].url)
        self.topics.create()

    def start_services(self):
        sink = Process(*GPULEDGER, "sink", *self.topics.arguments, "--clickhouse", self.processes["ClickHouse"].url)
        self.processes["sink"] = self.enter_context(sink)
        sink.wait_for_output("Storing")
        self.processes["processor"] = self.enter_context(Process(*GPULEDGER, "process", *self.topics.arguments))

    def stored(self):
        for process in self.processes.values():
            process.assert_running()
        return rows(self.store, "SELECT count() FROM sample_rows")[0][0]
