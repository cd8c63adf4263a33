import asyncio
from typing import Annotated

from .agent_options import AgentOptions
from .host_options import HostOptions
from .metrics_options import GpuMetricsOptions
from .options import KafkaOptions, option
from .service import run_service
from .spool_options import SpoolOptions
from .usage_options import UsageOptions


def collect(
    host: HostOptions,
    agent_options: AgentOptions,
    usage_options: UsageOptions,
    kafka: KafkaOptions,
    spool_options: SpoolOptions,
    gpu_metrics: GpuMetricsOptions,
    wait_for_driver: Annotated[
        bool, option("--wait-for-driver", "With no driver or exporter, keep running and look for it each interval.")
    ] = False,
) -> None:
    """The node agent: send this node's GPU readings, who holds each GPU, and its pods' memory and CPU to Kafka."""

    async def serve(stop: asyncio.Event) -> None:
        settings = kafka.settings()
        agent = agent_options.agent(host, needs_kubelet=True, wait_for_driver=wait_for_driver)
        sources = [agent, *usage_options.sources(host)]
        async with spool_options.open(settings) as send, asyncio.TaskGroup() as tasks:
            publish = gpu_metrics.tap(send)
            for source in sources:
                tasks.create_task(source.run(publish, stop))

    run_service(serve)
