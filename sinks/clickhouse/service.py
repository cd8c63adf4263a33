"""From Kafka into ClickHouse: write, confirm, then commit the offsets."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from ... import vitals
from ...schemas import MalformedRecord, UnreadableVersion, decode
from ...schemas.base import Record
from ...schemas.topics import DEAD_LETTERS, STORED_TOPICS
from ...store.base import QueryRefused, StoreUnavailable
from ...transport.dead_letters import DeadLetterCap, dead_letter, upgrade_needed
from ...transport.lag import Positions, report_lag_for_ever
from ...transport.outbox import Outbox, open_outbox
from ...transport.settings import KafkaSettings
from .ledger import LedgerKeeper
from .writer import Writer

log = logging.getLogger(__name__)

_BATCH_SECONDS = 2
_BATCH_BYTES = 32 * 2**20
_RETRY_SECONDS = 2
# ClickHouse's names for "this row is wrong", as opposed to "you may not" or "there is no such table".
_ROW_FAULTS = ("CANNOT_PARSE", "CANNOT_READ", "CANNOT_CONVERT", "INCORRECT_DATA", "VIOLATED_CONSTRAINT", "TOO_DEEP")


async def run_sink(
    settings: KafkaSettings, writer: Writer, keeper: LedgerKeeper, stop: asyncio.Event, *, cap: DeadLetterCap
) -> None:
    async with open_outbox(settings, "sink") as outbox, asyncio.TaskGroup() as tasks:
        tasks.create_task(keep_ledger(keeper, stop))
        sink = _Sink(settings, writer, outbox, cap, stop)
        reporting = tasks.create_task(report_lag_for_ever(settings, "sink", sink.positions))
        await sink.run()
        reporting.cancel()
    await asyncio.to_thread(keeper.finish)


async def keep_ledger(keeper: LedgerKeeper, stop: asyncio.Event) -> None:
    while not stop.is_set():
        await outlast_outage(keeper.tick, stop)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), 1)


async def outlast_outage(work: Callable[[], None], stop: asyncio.Event) -> None:
    while True:
        try:
            await asyncio.to_thread(work)
        except StoreUnavailable as error:
            if stop.is_set():
                raise
            log.warning("%s; trying again", error.cause)
            vitals.troubles["ClickHouse"] = error.cause
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            vitals.troubles.pop("ClickHouse", None)
            return


class _Sink:
    def __init__(
        self, settings: KafkaSettings, writer: Writer, outbox: Outbox, cap: DeadLetterCap, stop: asyncio.Event
    ) -> None:
        self._writer = writer
        self._outbox = outbox
        self._cap = cap
        self._stop = stop
        self._records_in = {settings.topic(topic): topic.records for topic in STORED_TOPICS}
        self._consumer: Any = AIOKafkaConsumer(
            *self._records_in,
            **settings.client_arguments(),
            group_id=settings.group("sink"),
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            fetch_min_bytes=2**20,
            fetch_max_wait_ms=500,
        )

    def positions(self) -> Positions:
        return dict.fromkeys(self._consumer.assignment())  # every batch is committed at once

    async def run(self) -> None:
        vitals.add(vitals.Vital.MESSAGES_TOTAL, 0)
        async with self._consumer:
            log.info("Storing %s", ", ".join(self._records_in))
            while not self._stop.is_set():
                if messages := await self._next_batch():
                    await self._write(await self._decoded(messages))
                    await self._outbox.confirm()
                    await self._commit(messages)

    async def _next_batch(self) -> list[Any]:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + _BATCH_SECONDS
        messages: list[Any] = []
        size_bytes = 0
        while size_bytes < _BATCH_BYTES and (left_seconds := deadline - loop.time()) > 0:
            for fetched in (await self._consumer.getmany(timeout_ms=left_seconds * 1000)).values():
                messages += fetched
                size_bytes += sum(message.serialized_value_size for message in fetched)
        vitals.add(vitals.Vital.MESSAGES_TOTAL, len(messages))
        return messages

    async def _decoded(self, messages: list[Any]) -> list[tuple[Any, Record]]:
        decoded: list[tuple[Any, Record]] = []
        for message in messages:
            try:
                record = decode(message.value or b"")
                if type(record) not in self._records_in[message.topic]:
                    raise MalformedRecord(f"a record of this type does not belong in {message.topic}")
            except UnreadableVersion as error:
                raise upgrade_needed(error, message.topic, message.partition, message.offset) from error
            except MalformedRecord as error:
                await self._set_aside(message, str(error))
            else:
                decoded.append((message, record))
        return decoded

    async def _write(self, batch: list[tuple[Any, Record]]) -> None:
        """If ClickHouse refuses a row, halve the batch until that row stands alone."""
        if not batch:
            return
        try:
            await outlast_outage(lambda: self._writer.write([record for _, record in batch]), self._stop)
        except QueryRefused as error:
            if not error.name.startswith(_ROW_FAULTS):
                raise
            if len(batch) == 1:
                return await self._set_aside(batch[0][0], error.cause)
            await self._write(batch[: len(batch) // 2])
            await self._write(batch[len(batch) // 2 :])
        else:
            self._cap.accepted()

    async def _set_aside(self, message: Any, reason: str) -> None:
        place = (message.topic, message.partition, message.offset)
        letter = dead_letter("sink", reason, *place, message.key, message.value or b"")
        self._cap.set_aside(letter)
        await self._outbox.put(DEAD_LETTERS, letter)

    async def _commit(self, messages: list[Any]) -> None:
        offsets = {TopicPartition(message.topic, message.partition): message.offset + 1 for message in messages}
        still_ours = {partition: offsets[partition] for partition in self._consumer.assignment() & offsets.keys()}
        # After a rebalance or an outage the batch may be read again, which changes nothing.
        with contextlib.suppress(errors.CommitFailedError, errors.IllegalStateError, TimeoutError):
            await asyncio.wait_for(self._consumer.commit(still_ours), 10)
