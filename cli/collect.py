import asyncio
from typing import Annotated

from .agent_options import AgentOptions
from .host_options import HostOptions
from .options import KafkaOptions, option
from .service import run_service
from .usage_options import UsageOptions


def collect(
    host: HostOptions,
    agent_options: AgentOptions,
    usage_options: UsageOptions,
    kafka: KafkaOptions,
    wait_for_driver: Annotated[
        bool, option("--wait-for-driver", "With no driver or exporter, keep running and look for it each interval.")
    ] = False,
) -> None:
    """The node agent: send this node's GPU readings, who holds each GPU, and its pods' memory and CPU to Kafka."""
    from ..transport.outbox import open_outbox

    async def serve(stop: asyncio.Event) -> None:
        settings = kafka.settings()
        agent = agent_options.agent(host, needs_kubelet=True, wait_for_driver=wait_for_driver)
        sources = [agent, *usage_options.sources(host)]
        async with open_outbox(settings, "collect") as outbox, asyncio.TaskGroup() as tasks:
            for source in sources:
                tasks.create_task(source.run(outbox.put_telemetry, stop))

    run_service(serve)
