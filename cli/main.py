import io
import pkgutil
import sys
from collections.abc import Callable
from importlib import import_module, metadata
from pathlib import Path
from typing import Annotated

import typer

from ..errors import UserError
from .chargeback import chargeback
from .collect import collect
from .demo import demo
from .metrics_options import with_metrics
from .migrate import migrate
from .options import with_option_groups
from .output import say
from .process import process
from .replay import replay
from .run import run
from .sink import sink
from .sql import sql
from .watch import watch

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "Try it": [demo, run, replay],
    "Questions": [sql, chargeback],
    "Services": [collect, watch, process, sink, migrate],
}

_STAYING = {"run", "collect", "watch", "process", "sink", "notify", "adapter", "console"}


def _wired(command: Callable[..., None]) -> Callable[..., None]:
    return with_option_groups(with_metrics(command) if command.__name__ in _STAYING else command)


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(_wired(command))

explain_app = typer.Typer(no_args_is_help=True, help="Say why a pod died or waits, or why an autoscaler is stuck.")
app.add_typer(explain_app, name="explain", rich_help_panel="Questions")
for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if module.name != "main":
        for name, command in getattr(import_module(f"{__package__}.{module.name}"), "COMMANDS", {}).items():
            group = explain_app if name.startswith("explain ") else app
            group.command(name.split()[-1])(_wired(command))


def _print_version(asked: bool) -> None:
    if asked:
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
