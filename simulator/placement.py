"""A first-fit scheduler."""

import heapq
from fractions import Fraction

from ..schemas.base import LATEST_MS
from .scenario import SimNode


class Placer:
    """Pods must be placed in the order in which they start."""

    def __init__(self) -> None:
        self._taken: dict[str, Fraction | int] = {}
        self._releases: list[tuple[int, str, Fraction | int]] = []

    def place(self, node: SimNode, count: int, fraction: Fraction | int, from_ms: int, to_ms: int | None) -> list[str]:
        """The UUIDs of the GPUs taken, or none if the node has no room."""
        while self._releases and self._releases[0][0] <= from_ms:
            _, gpu_uuid, released = heapq.heappop(self._releases)
            self._taken[gpu_uuid] -= released
        room = 1 - fraction
        fitting = [gpu_uuid for gpu_uuid in node.gpu_uuids if self._taken.get(gpu_uuid, 0) <= room]
        if len(fitting) < count:
            return []
        chosen = sorted(fitting, key=lambda gpu_uuid: -self._taken.get(gpu_uuid, 0))[:count]
        for gpu_uuid in chosen:
            self._taken[gpu_uuid] = self._taken.get(gpu_uuid, 0) + fraction
            heapq.heappush(self._releases, (to_ms or LATEST_MS, gpu_uuid, fraction))
        return chosen
