import asyncio
import shlex
from typing import Annotated

from ..clock import now_ms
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
    no_serve: Annotated[bool, option("--no-serve", "Print the report and exit.")] = False,
    seed: Annotated[int, option("--seed", "Another seed gives another past.")] = 1,
) -> None:
    """Put five weeks of a simulated cluster through the real pipeline. With --data, the store stays."""
    from ..processors.step import Processor
    from ..reports.chargeback import hours_by_namespace
    from ..reports.period import stored_clusters
    from ..simulator.demo import CLUSTER, demo_scenario
    from .pipeline import play_into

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
            say("\nCtrl-C ends the demo.")
            run_service(_until_stopped)


async def _until_stopped(stop: asyncio.Event) -> None:
    await stop.wait()
