"""The Faust worker. All Faust code is here.

Faust gives the consumer group, the stream and backpressure. Its tables, acks and sends can each lose records
(docs/architecture.md), so memory, commits and delivery are ours.
"""

import asyncio
import contextlib
import logging
from typing import Any

import faust
from aiokafka import TopicPartition
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from .. import vitals
from ..errors import UserError
from ..schemas.topics import TELEMETRY
from ..transport.dead_letters import DeadLetterCap
from ..transport.lag import Positions, report_lag_for_ever
from ..transport.outbox import open_outbox
from ..transport.settings import KafkaSettings
from .partitions import Input, Partitions
from .step import Processor

log = logging.getLogger(__name__)

# Wake-ups cost more than bytes, so fetches and sends are batched. Together the waits stay well under a second.
_FETCH_MIN_BYTES = 2**20
_FETCH_WAIT_MS = 400
_LINGER_SECONDS = 0.05
_SESSION_TIMEOUT_SECONDS = 20
_STOP_SECONDS = 10


async def run_worker(
    settings: KafkaSettings, processor: Processor, stop: asyncio.Event, *, cap: DeadLetterCap, checkpoint_seconds: float
) -> None:
    async with open_outbox(settings, "process", linger_seconds=_LINGER_SECONDS) as outbox, asyncio.TaskGroup() as tasks:
        worker = _Worker(settings, Partitions(settings, processor, outbox, cap))
        reporting = tasks.create_task(report_lag_for_ever(settings, "process", worker.positions))
        await worker.run(stop, checkpoint_seconds)
        reporting.cancel()


class _Worker:
    def __init__(self, settings: KafkaSettings, partitions: Partitions) -> None:
        self._partitions = partitions
        self._topic = settings.topic(TELEMETRY)
        self._revoked_generation = -1
        self._next_offsets: dict[int, int | None] = {}
        self._stopping = False
        self._failure: Exception | None = None
        self._app: Any = _new_app(settings)
        topic = self._app.topic(self._topic, key_serializer="raw", value_serializer="raw", acks=False)
        self._app.agent(topic, name="process", concurrency=1)(self._consume)
        self._app.on_partitions_revoked.connect(self._hand_over)
        self._app.on_partitions_assigned.connect(self._take_over)
        vitals.add(vitals.Vital.MESSAGES_TOTAL, 0)

    def positions(self) -> Positions:
        return {TopicPartition(self._topic, number): offset for number, offset in self._next_offsets.items()}

    async def run(self, stop: asyncio.Event, checkpoint_seconds: float) -> None:
        try:
            await self._app.start()
            log.info("Processing %s", self._topic)
            loop = asyncio.get_running_loop()
            due = loop.time() + checkpoint_seconds
            while not stop.is_set():
                await asyncio.sleep(0.25)
                self._raise_if_failed()
                if loop.time() >= due:
                    await self._checkpoint()
                    due = loop.time() + checkpoint_seconds
            self._stopping = True
            with contextlib.suppress(TimeoutError):  # what was not checkpointed is read again
                await asyncio.wait_for(self._checkpoint(), _STOP_SECONDS)
        finally:
            self._stopping = True
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._app.stop(), _STOP_SECONDS)

    def _raise_if_failed(self) -> None:
        if self._failure:
            raise self._failure
        if self._app.crashed:
            cause = f"The connection to Kafka failed: {self._app.crash_reason!r}"
            raise UserError(cause, "Start this worker again: it resumes at its last checkpoint.")

    async def _consume(self, stream: Any) -> None:
        async for event in stream.events():
            message = event.message
            async with self._partitions.lock:
                # A message fetched before a rebalance may belong to another worker by now.
                if self._stopping or self._failure or message.generation_id <= self._revoked_generation:
                    continue
                vitals.add(vitals.Vital.MESSAGES_TOTAL)
                self._next_offsets[message.partition] = message.offset + 1
                timestamp_ms = round(message.timestamp * 1000)
                try:
                    await self._partitions.process(
                        Input(message.partition, message.offset, timestamp_ms, message.key, message.value)
                    )
                except Exception as error:  # Faust would restart the agent and skip the message
                    self._failure = error

    async def _checkpoint(self) -> None:
        async with self._partitions.lock:
            if not self._failure:
                await self._partitions.checkpoint(self._commit)

    async def _take_over(self, _: Any, assigned: set[TP], **__: Any) -> None:
        self._next_offsets = {each.partition: None for each in assigned}

    async def _hand_over(self, *_: Any, **__: Any) -> None:
        self._revoked_generation = self._app.consumer_generation_id
        with contextlib.suppress(TimeoutError):  # the next owner starts from the checkpoint before
            await asyncio.wait_for(self._checkpoint(), _SESSION_TIMEOUT_SECONDS / 2)
        async with self._partitions.lock:
            self._partitions.release()

    async def _commit(self, offsets: dict[int, int]) -> None:
        by_partition = {TP(self._topic, partition): offset for partition, offset in offsets.items()}
        await self._app.consumer._commit(by_partition)


def _new_app(settings: KafkaSettings) -> Any:
    library: Any = faust
    app = library.App(
        settings.group("process"),
        broker=[f"kafka://{server.strip()}" for server in settings.servers.split(",")],
        broker_credentials=_credentials(settings),
        broker_client_id="gpuledger",
        broker_session_timeout=_SESSION_TIMEOUT_SECONDS,
        broker_heartbeat_interval=2,
        broker_commit_livelock_soft_timeout=10**9,  # it watches Faust's own commits, and there are none
        consumer_auto_offset_reset="earliest",
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,  # it would listen on every address, with no authentication
        env={},  # variables such as WEB_PORT would override these settings
    )
    app.transport.Consumer = _BatchingConsumer
    return app


def _credentials(settings: KafkaSettings) -> Any:
    context = settings.security()["ssl_context"]
    if settings.user:
        return faust.SASLCredentials(
            username=settings.user, password=settings.password, ssl_context=context, mechanism=settings.mechanism
        )
    return faust.SSLCredentials(context) if context else None


class _BatchingThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> Any:
        consumer: Any = super()._create_worker_consumer(transport)
        # Faust has no setting for either.
        consumer._fetch_min_bytes = _FETCH_MIN_BYTES
        consumer._fetch_max_wait_ms = _FETCH_WAIT_MS
        return consumer

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust takes a quiet partition, or one that it never commits itself, for a stalled one."""


class _BatchingConsumer(driver.Consumer):
    def _new_consumer_thread(self) -> driver.AIOKafkaConsumerThread:
        return _BatchingThread(self, loop=self.loop, beacon=self.beacon)  # pyright: ignore[reportUnknownMemberType]
