from typing import Annotated

from ..errors import UserError
from .options import Format, FormatOption, StoreOptions, option
from .output import show


def chargeback(
    store_options: StoreOptions,
    by: Annotated[str, option("--by", "What to group by.")] = "namespace",
    output_format: FormatOption = Format.TABLE,
) -> None:
    """GPU-hours per namespace."""
    from ..reports.chargeback import hours_by_namespace

    if by != "namespace":
        raise UserError(f"Cannot group by {by}", "Use --by namespace.")
    with store_options.open() as store:
        show(hours_by_namespace(store), output_format)
