"""A producer that returns only when the broker has everything."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer, errors

from .. import vitals
from ..errors import UserError
from .settings import KafkaSettings
from .topics import MAX_STATE_BYTES

log = logging.getLogger(__name__)

_DELIVERY_TIMEOUT_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 10
_REFUSALS = (
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.MessageSizeTooLargeError,
)


class Message(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int | None = None


class Producer:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._producer: Any = None

    async def deliver(self, messages: Sequence[Message]) -> None:
        """Waits out an outage. After a failure the whole batch is sent again, so readers may see repeats."""
        pause_seconds = 0.5
        while True:
            try:
                async with asyncio.timeout(_DELIVERY_TIMEOUT_SECONDS):
                    await self._send(messages)
            except _REFUSALS as error:
                cure = "Give this user the access, and the topics the sizes, that docs/topics.md lists."
                raise UserError(f"Kafka refused a record: {error}", cure) from error
            except (errors.KafkaError, OSError) as error:
                log.warning("Kafka has not taken %d records (%r); trying again", len(messages), error)
                vitals.troubles["Kafka"] = repr(error)
            else:
                vitals.troubles.pop("Kafka", None)
                return
            # An idempotent producer that lost a batch has used up sequence numbers, and is refused from then on.
            await self.aclose()
            await asyncio.sleep(pause_seconds)
            pause_seconds = min(2 * pause_seconds, _LONGEST_PAUSE_SECONDS)

    async def aclose(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            with contextlib.suppress(TimeoutError, errors.KafkaError):
                await asyncio.wait_for(producer.stop(), 2)  # with the broker down it would wait for ever
            await producer.client.close()

    async def _send(self, messages: Sequence[Message]) -> None:
        if self._producer is None:
            self._producer = AIOKafkaProducer(
                **self._settings.client_arguments(),
                enable_idempotence=True,
                compression_type="zstd",
                max_batch_size=512 * 1024,
                max_request_size=MAX_STATE_BYTES + 1024,
            )
            await self._producer.start()
        # `send` does not yield while there is room, so the messages leave in full batches without any linger.
        sent = [await self._producer.send(m.topic, m.value, m.key, m.partition) for m in messages]
        await asyncio.gather(*sent)
