"""What the agent and the watcher need from whoever runs them."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence

from ..schemas.base import Record

Publish = Callable[[Sequence[Record]], Awaitable[None]]


async def pause(stop: asyncio.Event, seconds: float) -> None:
    """Sleep, but wake when told to stop."""
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(stop.wait(), max(0, seconds))
