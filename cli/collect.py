import asyncio
import logging
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..clock import now_ms
from .options import DEFAULT_CLUSTER, ClusterOption, KafkaOptions, option
from .service import run_service

if TYPE_CHECKING:
    from ..collector.agent import Agent

log = logging.getLogger(__name__)

_DEFAULT_SOCKET = Path("/var/lib/kubelet/pod-resources/kubelet.sock")


@dataclass(frozen=True)
class AgentOptions:
    node: Annotated[str | None, option("--node", "This Node's name. Default: the host's.", metavar="NAME")] = None
    interval: Annotated[float, option("--interval", "Length of a sample.", metavar="SECONDS", min=1, max=900)] = 10
    kubelet_socket: Annotated[
        Path | None, option("--kubelet-socket", f"Default: {_DEFAULT_SOCKET}", metavar="PATH")
    ] = None
    pod_logs: Annotated[Path, option("--pod-logs", "Its folders' names give pod UIDs.", metavar="DIR")] = Path(
        "/var/log/pods"
    )

    def agent(self, cluster: str, *, needs_kubelet: bool) -> "Agent":
        """Raises `NoDriver`, or `KubeletUnavailable` if a socket that is needed or was named is not there."""
        from ..collector.agent import Agent, AgentSettings
        from ..collector.gpu_readings import NvmlGpus
        from ..collector.kubelet import Kubelet, KubeletUnavailable

        gpus = NvmlGpus()
        log.info("GPUs: %d, through NVML (driver %s)", len(gpus.identities), gpus.driver_version)
        kubelet = Kubelet(self.kubelet_socket or _DEFAULT_SOCKET)
        try:
            kubelet.check_socket()
            log.info("Holders: from the kubelet at %s", kubelet.socket)
        except KubeletUnavailable as error:
            if needs_kubelet or self.kubelet_socket:
                raise
            log.info("Holders: none, so GPU time is unobserved. %s", error.cause)
            kubelet = None
        node = self.node or socket.gethostname().lower()
        return Agent(AgentSettings(cluster, node, round(self.interval * 1000), self.pod_logs), gpus, kubelet, now_ms)


def collect(agent_options: AgentOptions, kafka: KafkaOptions, cluster: ClusterOption = DEFAULT_CLUSTER) -> None:
    """The node agent: send this node's GPU readings, and who holds each GPU, to Kafka."""
    from ..transport.outbox import open_outbox

    async def serve(stop: asyncio.Event) -> None:
        settings = kafka.settings()
        agent = agent_options.agent(cluster, needs_kubelet=True)
        async with open_outbox(settings, "collect") as outbox:
            await agent.run(outbox.put_telemetry, stop)

    run_service(serve)
