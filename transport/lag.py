"""How far a reader is behind. Asking also shows an outage, which a consumer with nothing to read would hide."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition, errors

from .. import vitals
from .settings import KafkaSettings

_EVERY_SECONDS = 5
_TIMEOUT_SECONDS = 15
_TROUBLE = "Kafka's offsets"

# A reader's partitions, each with the next offset that it will read, or None if it has read nothing there yet.
Positions = Mapping[TopicPartition, int | None]


async def report_lag_for_ever(settings: KafkaSettings, service: str, positions: Callable[[], Positions]) -> None:
    while True:
        # It never subscribes, so it can read the group's offsets without becoming a member.
        consumer: Any = AIOKafkaConsumer(
            **settings.client_arguments(), group_id=settings.group(service), enable_auto_commit=False
        )
        try:
            await asyncio.wait_for(consumer.start(), _TIMEOUT_SECONDS)
            while True:
                lag = await asyncio.wait_for(_lag(consumer, positions()), _TIMEOUT_SECONDS)
                vitals.values[vitals.Vital.LAG_MESSAGES] = lag
                vitals.troubles.pop(_TROUBLE, None)
                await asyncio.sleep(_EVERY_SECONDS)
        except (errors.KafkaError, OSError) as error:
            vitals.troubles[_TROUBLE] = repr(error)
        finally:
            with contextlib.suppress(TimeoutError, errors.KafkaError):
                await asyncio.wait_for(consumer.stop(), 2)
        await asyncio.sleep(_EVERY_SECONDS)


async def _lag(consumer: Any, positions: Positions) -> int:
    if not positions:
        return 0
    firsts = await consumer.beginning_offsets(list(positions))
    ends = await consumer.end_offsets(list(positions))
    lag = 0
    for partition, position in positions.items():
        next_offset = position or await consumer.committed(partition) or 0
        lag += max(0, ends[partition] - max(next_offset, firsts[partition]))
    return lag
