"""A GPU's readings over an interval, from NVML."""

import copy
import statistics
from collections.abc import Sequence

from ..schemas import GpuSample
from . import nvml

_TEMPERATURE_GPU = 0
_CLOCK_SM, _CLOCK_MEMORY = 1, 2
_PCIE_TX, _PCIE_RX = 0, 1
_ECC_CORRECTED, _ECC_UNCORRECTED, _ECC_SINCE_DRIVER_LOAD = 0, 1, 0
_FIELD_MEMORY_TEMPERATURE, _FIELD_NVLINK_TX_KIB, _FIELD_NVLINK_RX_KIB = 82, 138, 139
_ACTIVE_ENGINE, _ACTIVE_SM, _ACTIVE_TENSOR, _ACTIVE_DRAM, _PCIE_TX_MIB, _PCIE_RX_MIB = 1, 2, 5, 10, 20, 21
_ACTIVITY = (_ACTIVE_ENGINE, _ACTIVE_SM, _ACTIVE_TENSOR, _ACTIVE_DRAM, _PCIE_TX_MIB, _PCIE_RX_MIB)
_MAX_MILLIWATTS = 10_000_000
_MAX_BYTES_PER_SECOND = 10**14


def _within(value: int | None, limit: int) -> int | None:
    """Drivers do give impossible values, such as all ones for "unknown"."""
    return value if value is not None and 0 <= value <= limit else None


def _percent(*values: float | None) -> float | None:
    possible = [value for value in values if value is not None and 0 <= value <= 100]
    return round(statistics.fmean(possible), 1) if possible else None


class _Counter:
    def __init__(self, max_per_second: int) -> None:
        self._max_per_second = max_per_second
        self._last: int | None = None

    def increase(self, value: int | None, duration_ms: int) -> int | None:
        """Unknown across a reset: counters restart when the driver is reloaded."""
        last, self._last = self._last, value
        if last is None or value is None:
            return None
        return _within(value - last, self._max_per_second * (duration_ms + 1000) // 1000)


class GpuReader:
    def __init__(self, device: nvml.Device, index: int, uuid: str) -> None:
        self._device = device
        pci = device.ask("PciInfo")
        # Asked once: a lost GPU stops answering even these.
        self.identity = GpuSample(
            uuid=uuid,
            index=index,
            minor=_within(device.ask("MinorNumber"), 2**16 - 1),
            model=device.ask("Name") or "",
            pci_bus_id=pci.busId if pci else "",
        )
        self._loads: list[tuple[int, int]] = []
        self._throttle_reasons: int | None = None
        self._energy = _Counter(_MAX_MILLIWATTS)
        self._nvlink_tx = _Counter(_MAX_BYTES_PER_SECOND // 1024)
        self._nvlink_rx = _Counter(_MAX_BYTES_PER_SECOND // 1024)

    def glance(self) -> None:
        """Called each second, because these cover a second at most and would misrepresent a whole interval."""
        if load := self._device.ask("UtilizationRates"):
            self._loads.append((load.gpu, load.memory))
        reasons = self._device.ask("CurrentClocksEventReasons")
        if reasons is None:
            reasons = self._device.ask("CurrentClocksThrottleReasons")
        if _within(reasons, 2**63 - 1) is not None:
            self._throttle_reasons = (self._throttle_reasons or 0) | reasons

    def read(self, duration_ms: int) -> GpuSample:
        """Everything since the last call."""
        gpu = copy.copy(self.identity)
        self._read_load(gpu)
        self._read_memory(gpu)
        self._read_power_and_clocks(gpu, duration_ms)
        self._read_activity_and_traffic(gpu, duration_ms)
        self._read_memory_health(gpu)
        if self._device.lost:
            gpu.status = "lost"
        return gpu

    def _read_load(self, gpu: GpuSample) -> None:
        if not self._loads:
            self.glance()
        gpu.util_percent = _percent(*(load[0] for load in self._loads))
        gpu.memory_util_percent = _percent(*(load[1] for load in self._loads))
        gpu.throttle_reasons = self._throttle_reasons
        self._loads, self._throttle_reasons = [], None
        gpu.encoder_util_percent = _percent((self._device.ask("EncoderUtilization") or [None])[0])
        gpu.decoder_util_percent = _percent((self._device.ask("DecoderUtilization") or [None])[0])

    def _read_memory(self, gpu: GpuSample) -> None:
        # The first version counts the driver's reserve as used.
        if memory := self._device.ask("MemoryInfo", nvml.MEMORY_V2) or self._device.ask("MemoryInfo"):
            gpu.memory_used_bytes = _within(memory.used, 2**50)
            gpu.memory_total_bytes = _within(memory.total, 2**50)
            gpu.memory_reserved_bytes = _within(getattr(memory, "reserved", None), 2**50)

    def _read_power_and_clocks(self, gpu: GpuSample, duration_ms: int) -> None:
        ask = self._device.ask
        gpu.power_milliwatts = _within(ask("PowerUsage"), _MAX_MILLIWATTS)
        gpu.power_limit_milliwatts = _within(ask("EnforcedPowerLimit"), _MAX_MILLIWATTS)
        gpu.energy_millijoules = self._energy.increase(ask("TotalEnergyConsumption"), duration_ms)
        celsius = ask("TemperatureV", _TEMPERATURE_GPU)
        gpu.temperature_celsius = _within(ask("Temperature", _TEMPERATURE_GPU) if celsius is None else celsius, 250)
        gpu.sm_clock_mhz = _within(ask("ClockInfo", _CLOCK_SM), 2**16 - 1)
        gpu.memory_clock_mhz = _within(ask("ClockInfo", _CLOCK_MEMORY), 2**16 - 1)

    def _read_activity_and_traffic(self, gpu: GpuSample, duration_ms: int) -> None:
        activity = self._device.activity(*_ACTIVITY)
        gpu.engine_active_percent = _percent(activity.get(_ACTIVE_ENGINE))
        gpu.sm_active_percent = _percent(activity.get(_ACTIVE_SM))
        gpu.tensor_active_percent = _percent(activity.get(_ACTIVE_TENSOR))
        gpu.dram_active_percent = _percent(activity.get(_ACTIVE_DRAM))
        gpu.pcie_tx_bytes_per_second = self._pcie_rate(activity.get(_PCIE_TX_MIB), _PCIE_TX)
        gpu.pcie_rx_bytes_per_second = self._pcie_rate(activity.get(_PCIE_RX_MIB), _PCIE_RX)
        gpu.pcie_replays = self._device.ask("PcieReplayCounter")

        celsius, tx_kib, rx_kib = self._device.fields(
            _FIELD_MEMORY_TEMPERATURE, _FIELD_NVLINK_TX_KIB, _FIELD_NVLINK_RX_KIB
        )
        gpu.memory_temperature_celsius = _within(celsius, 250) or None  # cards without the sensor answer 0
        sent_kib = self._nvlink_tx.increase(tx_kib, duration_ms)
        received_kib = self._nvlink_rx.increase(rx_kib, duration_ms)
        gpu.nvlink_tx_bytes_per_second = None if sent_kib is None else sent_kib * 1024_000 // duration_ms
        gpu.nvlink_rx_bytes_per_second = None if received_kib is None else received_kib * 1024_000 // duration_ms

    def _pcie_rate(self, mean_mib_per_second: float | None, direction: int) -> int | None:
        if mean_mib_per_second is not None and 0 <= mean_mib_per_second < _MAX_BYTES_PER_SECOND / 2**20:
            return round(mean_mib_per_second * 2**20)
        kib_per_second = self._device.ask("PcieThroughput", direction)  # watches the bus for 20 ms
        return None if kib_per_second is None else kib_per_second * 1024

    def _read_memory_health(self, gpu: GpuSample) -> None:
        ask = self._device.ask
        gpu.ecc_corrected_errors = _within(ask("TotalEccErrors", _ECC_CORRECTED, _ECC_SINCE_DRIVER_LOAD), 2**62)
        gpu.ecc_uncorrected_errors = _within(ask("TotalEccErrors", _ECC_UNCORRECTED, _ECC_SINCE_DRIVER_LOAD), 2**62)
        if rows := ask("RemappedRows"):
            gpu.remapped_rows_correctable, gpu.remapped_rows_uncorrectable = rows[:2]
            gpu.row_remap_pending, gpu.row_remap_failed = bool(rows[2]), bool(rows[3])


class NvmlGpus:
    """Every GPU of the machine. Raises `NoDriver` if NVML cannot start."""

    def __init__(self) -> None:
        nvml.start()
        self.driver_version: str = nvml.ask("nvmlSystemGetDriverVersion") or ""
        self._readers: list[GpuReader] = []
        for index in range(nvml.ask("nvmlDeviceGetCount") or 0):
            handle = nvml.ask("nvmlDeviceGetHandleByIndex", index)
            if handle is not None and (uuid := (device := nvml.Device(handle)).ask("UUID")):
                self._readers.append(GpuReader(device, index, uuid))
        self.read(1000)  # counters need a starting value

    @property
    def identities(self) -> Sequence[GpuSample]:
        return [reader.identity for reader in self._readers]

    def glance(self) -> None:
        for reader in self._readers:
            reader.glance()

    def read(self, duration_ms: int) -> list[GpuSample]:
        return [reader.read(duration_ms) for reader in self._readers]
