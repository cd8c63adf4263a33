"""The result of one check."""

from typing import Literal, NamedTuple

from ..errors import UserError


class Finding(NamedTuple):
    hop: str
    result: Literal["ok", "skipped", "warning", "failed"]
    detail: str
    cure: str = ""


def failure(hop: str, error: UserError) -> Finding:
    return Finding(hop, "failed", error.cause, error.cure)
