import asyncio
import contextlib
import functools
import shlex
from dataclasses import replace
from typing import Annotated

from ..clock import now_ms
from ..errors import UserError
from ..store.base import Store
from .console import ConsoleOptions
from .options import StoreOptions, option
from .output import say, show
from .scratch import named_or_temporary
from .service import run_service

_SUGGESTIONS = (
    "chargeback --by namespace",
    'sql "SELECT time, namespace, pod, cause FROM incidents ORDER BY time DESC LIMIT 5"',
    "sql \"SELECT labels['team'] AS team, sum(gpu_seconds) / 3600 AS hours FROM ledger GROUP BY team\"",
)


def demo(
    store_options: StoreOptions,
    console: ConsoleOptions,
    no_serve: Annotated[bool, option("--no-serve", "Print the report and exit.")] = False,
    seed: Annotated[int, option("--seed", "Another seed gives another past.")] = 1,
) -> None:
    """Put five simulated weeks through the real pipeline, and serve the console. With --data, the store stays."""
    from ..processors.step import Processor
    from ..reports.chargeback import hours_by_namespace
    from ..reports.period import stored_clusters
    from ..simulator.demo import CLUSTER, demo_scenario
    from .pipeline import play_into

    if not no_serve:
        console.access()
    with named_or_temporary(store_options) as options, options.open_migrated() as store:
        if any(stored.cluster == CLUSTER for stored in stored_clusters(store)):
            say("This store has the simulated cluster already. For a fresh one, give another --data folder.")
        else:
            play_into(store, demo_scenario(now_ms(), seed), Processor())
        show(hours_by_namespace(store))
        if no_serve and options is not store_options:
            print("\nTo keep the store and ask your own questions: gpuledger demo --no-serve --data demo-data")
            return
        where = "--clickhouse URL" if options.clickhouse else f"--data {shlex.quote(str(options.folder))}"
        print("\nTry next:" if no_serve else "\nTry in another terminal:")
        print(*(f"  gpuledger {suggestion} {where}" for suggestion in _SUGGESTIONS), sep="\n", flush=True)
        if not no_serve:
            run_service(functools.partial(_serve, console, store))


async def _serve(console: ConsoleOptions, store: Store, stop: asyncio.Event) -> None:
    async with contextlib.AsyncExitStack() as stack:
        try:
            url = await stack.enter_async_context(console.serving(store))
        except UserError:
            if console.listen:
                raise
            url = await stack.enter_async_context(replace(console, listen="127.0.0.1:0").serving(store))  # port taken
        print(f"\nThe console is at {url} and Ctrl-C ends the demo.", flush=True)
        await stop.wait()
