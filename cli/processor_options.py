"""How the processor is set up, for `process` and `run` alike."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..processors.step import Processor


@dataclass(frozen=True)
class ProcessorOptions:
    def processor(self) -> "Processor":
        from ..processors.step import Processor

        return Processor()
