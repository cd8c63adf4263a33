"""How the GPU side of the node agent is set up, for `collect` and `run` alike."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..clock import now_ms
from .host_options import HostOptions
from .options import option

if TYPE_CHECKING:
    from ..collector.agent import Agent

log = logging.getLogger(__name__)

_DEFAULT_SOCKET = Path("/var/lib/kubelet/pod-resources/kubelet.sock")


@dataclass(frozen=True)
class AgentOptions:
    interval: Annotated[float, option("--interval", "Length of a sample.", metavar="SECONDS", min=1, max=900)] = 10
    kubelet_socket: Annotated[
        Path | None, option("--kubelet-socket", f"Default: {_DEFAULT_SOCKET}", metavar="PATH")
    ] = None
    pod_logs: Annotated[Path, option("--pod-logs", "Its folders' names give pod UIDs.", metavar="DIR")] = Path(
        "/var/log/pods"
    )

    def agent(self, host: HostOptions, *, needs_kubelet: bool) -> "Agent":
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
        return Agent(
            AgentSettings(host.cluster, host.node_name, round(self.interval * 1000), self.pod_logs),
            gpus,
            kubelet,
            now_ms,
        )
