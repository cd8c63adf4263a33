"""The one gate to NVML. A question that the driver cannot answer gives None, and costs nothing else."""

from typing import Any

import pynvml

from ..errors import UserError

_nvml: Any = pynvml

FUNCTION_NOT_FOUND = 13
GPU_IS_LOST = 15
MEMORY_V2: int = _nvml.nvmlMemory_v2

_CURES = {
    12: "Install the NVIDIA driver, or add the folder of libnvidia-ml.so.1 to LD_LIBRARY_PATH.",
    9: "Load the NVIDIA kernel module; `nvidia-smi` must work on this machine.",
    4: "Give this process access to /dev/nvidiactl and /dev/nvidia*.",
    18: "The library and the kernel module are of different versions: reboot, or reload the driver.",
}
_FIELD_VALUE_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
_ALL_LINKS = 0xFFFFFFFF


class NoDriver(UserError):
    pass


def start() -> None:
    try:
        _nvml.nvmlInit()
    except _nvml.NVMLError as error:
        cure = _CURES.get(error.value, "Check that `nvidia-smi` works on this machine.")
        raise NoDriver(f"Cannot use the NVIDIA driver: {error}", cure) from error


def ask(function: str, *arguments: Any) -> Any:
    try:
        return getattr(_nvml, function)(*arguments)
    except _nvml.NVMLError:
        return None


class Device:
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.lost = False
        self._unsupported: set[tuple[Any, ...]] = set()
        self._activity_samples: list[Any] = []

    def ask(self, question: str, *arguments: Any) -> Any:
        """`nvmlDeviceGet<question>(handle, *arguments)`."""
        if (question, *arguments) in self._unsupported:
            return None
        try:
            answer = getattr(_nvml, f"nvmlDeviceGet{question}")(self.handle, *arguments)
        except _nvml.NVMLError as error:
            self.lost = error.value == GPU_IS_LOST
            if error.value == FUNCTION_NOT_FOUND:
                self._unsupported.add((question, *arguments))
            return None
        self.lost = False
        return answer

    def fields(self, *field_ids: int) -> list[int | None]:
        values = ask("nvmlDeviceGetFieldValues", self.handle, [(field_id, _ALL_LINKS) for field_id in field_ids])
        if values is None:
            return [None] * len(field_ids)
        return [
            int(getattr(value.value, _FIELD_VALUE_MEMBERS[int(value.valueType)])) if value.nvmlReturn == 0 else None
            for value in values
        ]

    def activity(self, *metric_ids: int) -> dict[int, float]:
        """Means since the last call, from the performance monitor of Hopper and later GPUs."""
        if not self._activity_samples:
            support = ask("nvmlGpmQueryDeviceSupport", self.handle)
            if support and support.isSupportedDevice:
                samples = [ask("nvmlGpmSampleAlloc") for _ in range(2)]
                if all(samples) and ask("nvmlGpmSampleGet", self.handle, samples[1]):
                    self._activity_samples = samples
            return {}
        spare, earlier = self._activity_samples
        if not ask("nvmlGpmSampleGet", self.handle, spare):
            return {}
        self._activity_samples = [earlier, spare]
        request = _nvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = _nvml.NVML_GPM_METRICS_GET_VERSION, len(metric_ids)
        request.sample1, request.sample2 = earlier, spare
        for position, metric_id in enumerate(metric_ids):
            request.metrics[position].metricId = metric_id
        if ask("nvmlGpmMetricsGet", request) is None:
            return {}
        return {m.metricId: m.value for m in request.metrics[: len(metric_ids)] if m.nvmlReturn == 0}
