"""Print each alert that fires. Usage: python alert_consumer.py HOST:PORT [TOPIC]"""

import asyncio
import json
import sys

from aiokafka import AIOKafkaConsumer  # pip install "aiokafka[zstd]"


async def main(broker, topic="gpuledger.alerts"):
    settings = {"group_id": f"{topic}.example", "auto_offset_reset": "earliest", "enable_auto_commit": False}
    async with AIOKafkaConsumer(topic, bootstrap_servers=broker, **settings) as consumer:
        async for message in consumer:
            alert = json.loads(message.value)
            if alert["version"] != 1:
                sys.exit("This consumer is too old for that alert.")
            if alert["status"] == "firing":  # a message may come twice, with the same fingerprint
                print(alert["fingerprint"], alert["team"] or "no team", alert["summary"], flush=True)
            await consumer.commit()  # only after acting, so that a crash loses nothing


asyncio.run(main(*sys.argv[1:]))
