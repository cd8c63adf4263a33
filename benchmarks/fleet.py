"""A synthetic fleet: 8 GPUs a node, one pod a GPU, and the same 20 DCGM fields for gpuledger and for its peers."""

import random

from gpuledger.schemas import GpuSample, NodeSample, NodeState, PodState, Share
from gpuledger.schemas.objects import Container, Resources
from gpuledger.simulator.scenario import GIB, stable_uuid

CLUSTER = "benchmark"
GPUS_PER_NODE = 8
MODEL = "NVIDIA H100 80GB HBM3"
TEAMS = 40
_MIB = 2**20

DCGM_FIELDS = {
    "DEV_SM_CLOCK": lambda gpu: gpu.sm_clock_mhz,
    "DEV_MEM_CLOCK": lambda gpu: gpu.memory_clock_mhz,
    "DEV_GPU_TEMP": lambda gpu: gpu.temperature_celsius,
    "DEV_MEMORY_TEMP": lambda gpu: gpu.memory_temperature_celsius,
    "DEV_POWER_USAGE": lambda gpu: gpu.power_milliwatts / 1000,
    "DEV_TOTAL_ENERGY_CONSUMPTION": lambda gpu: gpu.energy_millijoules,
    "DEV_GPU_UTIL": lambda gpu: gpu.util_percent,
    "DEV_MEM_COPY_UTIL": lambda gpu: gpu.memory_util_percent,
    "DEV_ENC_UTIL": lambda gpu: gpu.encoder_util_percent,
    "DEV_DEC_UTIL": lambda gpu: gpu.decoder_util_percent,
    "DEV_FB_USED": lambda gpu: gpu.memory_used_bytes // _MIB,
    "DEV_FB_FREE": lambda gpu: (gpu.memory_total_bytes - gpu.memory_used_bytes) // _MIB,
    "DEV_PCIE_REPLAY_COUNTER": lambda gpu: gpu.pcie_replays,
    "DEV_CORRECTABLE_REMAPPED_ROWS": lambda gpu: gpu.remapped_rows_correctable,
    "DEV_UNCORRECTABLE_REMAPPED_ROWS": lambda gpu: gpu.remapped_rows_uncorrectable,
    "DEV_ROW_REMAP_FAILURE": lambda gpu: int(gpu.row_remap_failed),
    "PROF_GR_ENGINE_ACTIVE": lambda gpu: round(gpu.engine_active_percent / 100, 3),
    "PROF_PIPE_TENSOR_ACTIVE": lambda gpu: round(gpu.tensor_active_percent / 100, 3),
    "PROF_DRAM_ACTIVE": lambda gpu: round(gpu.dram_active_percent / 100, 3),
    "DEV_FB_RESERVED": lambda gpu: gpu.memory_reserved_bytes // _MIB,
}


class Node:
    """Of its GPUs, five train, two serve and one is held idle."""

    def __init__(self, number):
        self.name = f"node-{number}"
        self._noise = random.Random(number)
        self._namespace = f"team-{number % TEAMS}"
        self._uuids = [f"GPU-{stable_uuid(number, index)}" for index in range(GPUS_PER_NODE)]
        self._pods = [(f"job-{number}-{index}", stable_uuid("pod", number, index)) for index in range(GPUS_PER_NODE)]
        self._energy_so_far = dict.fromkeys(self._uuids, 0)

    def objects(self, time_ms):
        yield NodeState(cluster=CLUSTER, node=self.name, seen_ms=time_ms, origin="simulated", gpu_count=GPUS_PER_NODE)
        amounts = Resources(cpu_millicores=8000, memory_bytes=64 * GIB, extended={"nvidia.com/gpu": 1})
        for name, uid in self._pods:
            yield PodState(
                **{"cluster": CLUSTER, "namespace": self._namespace, "name": name, "uid": uid, "node": self.name},
                **{"seen_ms": time_ms, "created_ms": time_ms, "workload_kind": "Job", "workload": name},
                phase="Running",
                labels={"team": self._namespace, "app": name, "env": "production"},
                containers=[Container(name="main", requests=amounts, limits=amounts, running_since_ms=time_ms)],
            )

    def sample(self, start_ms, duration_ms):
        gpus = [self._gpu(index, duration_ms) for index in range(GPUS_PER_NODE)]
        return NodeSample(
            cluster=CLUSTER, node=self.name, start_ms=start_ms, duration_ms=duration_ms, origin="simulated", gpus=gpus
        )

    def exposition(self, sample, suffix=""):
        """The sample's lines as dcgm-exporter would serve them, by metric."""
        lines = {name: [] for name in DCGM_FIELDS}
        for gpu in sample.gpus:
            labels = (
                f'gpu="{gpu.index}",UUID="{gpu.uuid}",device="nvidia{gpu.index}",modelName="{MODEL}",'
                f'Hostname="{self.name}",namespace="{self._namespace}",pod="{gpu.shares[0].pod}",container="main"'
            )
            self._energy_so_far[gpu.uuid] += gpu.energy_millijoules
            for name, read in DCGM_FIELDS.items():
                value = self._energy_so_far[gpu.uuid] if name.endswith("CONSUMPTION") else read(gpu)
                lines[name].append(f"DCGM_FI_{name}{{{labels}}} {value}{suffix}\n")
        return "".join(line for metric in lines.values() for line in metric)

    def _gpu(self, index, duration_ms):
        gauss = self._noise.gauss
        util = round(min(100, max(0, gauss(96, 2) if index < 5 else gauss(40, 12))), 1) if index < 7 else 0
        milliwatts = round(70_000 + 5600 * util + gauss(0, 300 + 80 * util))
        millijoules = round((milliwatts + gauss(0, 300 + 20 * util)) * duration_ms / 1000)
        used_bytes = (70 if index < 5 else 24) * GIB
        name, uid = self._pods[index]
        share = Share(
            **{"namespace": self._namespace, "pod": name, "pod_uid": uid, "container": "main"},
            **{"device_id": self._uuids[index], "duration_ms": duration_ms, "gpu_us": duration_ms * 1000},
            busy_gpu_us=round(duration_ms * 10 * util),
            energy_millijoules=millijoules,
            memory_used_bytes=used_bytes,
        )
        return GpuSample(
            **{"uuid": self._uuids[index], "model": MODEL, "index": index, "minor": index},
            **{"sm_clock_mhz": 1980 if util else 345, "memory_clock_mhz": 2619},
            temperature_celsius=round(32 + 0.4 * util + gauss(0, 0.4)),
            memory_temperature_celsius=round(38 + 0.35 * util + gauss(0, 0.4)),
            **{"power_milliwatts": milliwatts, "energy_millijoules": millijoules},
            **{"util_percent": util, "memory_util_percent": round(util * gauss(0.45, 0.02), 1)},
            **{"encoder_util_percent": 0, "decoder_util_percent": 0},
            **{"memory_used_bytes": used_bytes, "memory_total_bytes": 80 * GIB, "memory_reserved_bytes": 500 * _MIB},
            **{"pcie_replays": 0, "remapped_rows_correctable": 0, "remapped_rows_uncorrectable": 0},
            row_remap_failed=False,
            engine_active_percent=round(util * min(1, gauss(0.98, 0.01)), 1),
            tensor_active_percent=round(util * gauss(0.4, 0.02), 1),
            dram_active_percent=round(util * gauss(0.3, 0.02), 1),
            shares=[share],
        )


def fleet(gpus):
    return [Node(number) for number in range(max(1, gpus // GPUS_PER_NODE))]
