"""usage: kafka_administrator.py BROKER PREFIX USER     Makes the topics, and gives the access in docs/install.md."""

import asyncio
import sys

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest

from gpuledger.transport.settings import KafkaSettings
from gpuledger.transport.topics import ensure_topics

TOPIC, GROUP, PREFIXED, READ, WRITE, ALLOW = 2, 3, 4, 3, 4, 3


async def main(broker, prefix, user):
    await ensure_topics(KafkaSettings(broker, prefix, partitions=2))
    admin = AIOKafkaAdminClient(bootstrap_servers=broker)
    await admin.start()
    for kind, operation in ((TOPIC, READ), (TOPIC, WRITE), (GROUP, READ)):
        request = CreateAclsRequest(kind, f"{prefix}.", PREFIXED, f"User:{user}", "*", operation, ALLOW)
        [(error_code, message)] = (await admin._send_request(request)).creation_responses
        assert not error_code, message
    await admin.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
