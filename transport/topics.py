"""Whichever command reaches Kafka first creates the topics."""

import asyncio
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from ..clock import DAY_MS
from ..errors import UserError
from ..schemas.topics import DEAD_LETTERS, TELEMETRY, TOPICS
from .settings import KafkaSettings, explain_unreachable

MAX_STATE_BYTES = 8_000_000
_READY_ATTEMPTS = 100


def state_topic(settings: KafkaSettings) -> str:
    """The processors' private memory, partitioned like their input."""
    return f"{settings.topic_prefix}.processor-state"


def _topic_configs(settings: KafkaSettings) -> dict[str, dict[str, str]]:
    configs = {settings.topic(topic): {"retention.ms": str(topic.retention_days * DAY_MS)} for topic in TOPICS}
    configs[settings.topic(DEAD_LETTERS)]["max.message.bytes"] = str(2 * MAX_STATE_BYTES)
    configs[state_topic(settings)] = {
        "cleanup.policy": "compact",
        "max.message.bytes": str(2 * MAX_STATE_BYTES),
        # Only closed segments are compacted, and a worker reads the whole partition when it takes over.
        "segment.bytes": str(32 * 2**20),
        "segment.ms": str(DAY_MS // 24),
    }
    return configs


async def ensure_topics(settings: KafkaSettings) -> None:
    """Also the first contact with the broker: it fails with the cause if Kafka cannot be used."""
    settings.check()
    admin: Any = AIOKafkaAdminClient(**settings.client_arguments(), request_timeout_ms=10_000)
    try:
        await admin.start()
        await _create_missing(admin, settings)
    except (errors.KafkaError, OSError) as error:
        raise await explain_unreachable(settings) from error
    finally:
        await admin.close()


async def _create_missing(admin: Any, settings: KafkaSettings) -> None:
    configs = _topic_configs(settings)
    telemetry, state = settings.topic(TELEMETRY), state_topic(settings)
    for _ in range(_READY_ATTEMPTS):
        # Listing every topic, rather than naming ours, keeps a broker from creating them with its own defaults.
        partitions = {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
        missing = [name for name in configs if not partitions.get(name)]
        if not missing:
            if partitions[state] != partitions[telemetry]:
                cause = f"{telemetry} has {partitions[telemetry]} partitions and {state} has {partitions[state]}"
                raise UserError(cause, "They must be equal: docs/topics.md says how to change the count.")
            return
        # The input topic goes first and alone, so that racing services agree on the partition count.
        names = [telemetry] if telemetry in missing else missing
        count = partitions.get(telemetry) or settings.partitions
        replicas = min(3, len((await admin.describe_cluster())["brokers"]))
        reply = await admin.create_topics([NewTopic(name, count, replicas, None, configs[name]) for name in names])
        for name, code, *detail in reply.topic_errors:
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                cause = f"Kafka refused to create {name}: {errors.for_code(code).message} {detail[0] or ''}".strip()
                raise UserError(cause, "Have an administrator create the topics in docs/topics.md.")
        await asyncio.sleep(0.1)
    raise UserError("Kafka did not make the new topics available", "Check the brokers' logs, and start again.")
