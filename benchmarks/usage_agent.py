"""The CPU that the usage agent takes on real cgroups (v1). It needs root, and makes them under its own cgroup.

python benchmarks/usage_agent.py [PODS]

Each pod has a container and a sandbox. Two minutes of ticks run back to back on a made-up clock.
"""

import sys
import tempfile
import time
import uuid
from pathlib import Path

from gpuledger.collector.cgroups import Cgroups
from gpuledger.collector.kernel_log import KernelLog
from gpuledger.collector.usage_agent import UsageAgent, UsageSettings

SECONDS = 120


def main(pods):
    own = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    name = f"gpuledger-benchmark-{uuid.uuid4().hex[:8]}"
    paths = [f"kubepods/burstable/pod{uuid.uuid4()}" for _ in range(pods)]
    paths = [f"{pod}/{uuid.uuid4().hex * 2}" for pod in paths for _ in range(2)]
    tops = {}
    with tempfile.TemporaryDirectory() as root:
        try:
            for controller in ("memory", "cpu", "cpuacct"):
                mount = next(each for each in own if controller in each.split(","))
                tops[controller] = Path(f"/sys/fs/cgroup/{mount}{own[mount]}") / name
                for path in paths:
                    (tops[controller] / path).mkdir(parents=True, exist_ok=True)
                Path(root, controller).symlink_to(tops[controller])
            measure(Path(root))
        finally:
            for top in set(tops.values()):
                for folder in [*sorted((path for path in top.rglob("*") if path.is_dir()), reverse=True), top]:
                    folder.rmdir()


def measure(root):
    clock = iter(range(1_780_000_200_000, 2**62, 1000)).__next__
    settings = UsageSettings("benchmark", "node", 30_000, Path("/proc"))
    agent = UsageAgent(settings, Cgroups(root), KernelLog(Path("/dev/kmsg")), clock)
    agent.tick()
    began = time.process_time()
    records = [record for _ in range(SECONDS) for record in agent.tick()]
    share = (time.process_time() - began) / SECONDS
    print(f"{max(len(getattr(each, 'containers', ())) for each in records)} cgroups: {share:.2%} of a core")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
