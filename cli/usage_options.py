"""How the cgroup side of the node agent is set up, for `collect` and `run` alike."""

from dataclasses import dataclass

from ..collector.publishing import Source
from .host_options import HostOptions


@dataclass(frozen=True)
class UsageOptions:
    def sources(self, host: HostOptions) -> list[Source]:
        """Empty on a machine that runs no pods."""
        return []
