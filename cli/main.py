import io
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from ..errors import UserError
from . import explain
from .adapter import adapter
from .chargeback import chargeback
from .collect import collect
from .console import console
from .dead_letters import dead_letters
from .demo import demo
from .doctor import doctor
from .explain_hpa import explain_hpa
from .incidents import incidents
from .metrics_options import with_metrics
from .migrate import migrate
from .month_end import close, dispute, load_prices
from .notify import notify
from .options import with_option_groups
from .output import say
from .process import process
from .replay import replay
from .rightsize import rightsize
from .run import run
from .simulate import simulate
from .sink import sink
from .sql import sql
from .waste import waste
from .watch import watch

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Try it": [demo, with_metrics(run), replay, doctor],
    "Questions": [sql, chargeback, waste, incidents, rightsize],
    "Month end": [load_prices, close, dispute],
    "Services": [with_metrics(each) for each in (collect, watch, process, sink, notify, console, adapter)],
    "Upkeep": [migrate, dead_letters, simulate],
}
_EXPLANATIONS = {"pod": explain.pod, "workload": explain.workload, "node": explain.node, "hpa": explain_hpa}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(with_option_groups(command))

explain_app = typer.Typer(no_args_is_help=True, help="Say why a pod died or waits, or why an autoscaler is stuck.")
app.add_typer(explain_app, name="explain", rich_help_panel="Questions")
for subject, command in _EXPLANATIONS.items():
    explain_app.command(subject)(with_option_groups(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"gpuledger {metadata.version('gpuledger')}")
        raise typer.Exit


@app.callback()
def gpuledger(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Every GPU-second in a Kubernetes cluster, accounted for."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportUnknownMemberType]
    try:
        app(prog_name="gpuledger")
    except* UserError as group:
        first: BaseException = group
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]  # pyright: ignore[reportUnknownVariableType, reportUnknownMemberType]
        say(f"gpuledger: {first}")
        sys.exit(1)
