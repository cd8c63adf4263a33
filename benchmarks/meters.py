"""What a process has used, from /proc."""

import os
import re
import statistics
import time
import timeit
from pathlib import Path


def cpu_seconds(process):
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mib(process=None):
    """With no process, this one's."""
    pages = int(Path(f"/proc/{process.popen.pid if process else 'self'}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.popen.pid}/status").read_text())[1]) / 1024


def used_over(seconds, processes):
    """For each named process, (CPU seconds used meanwhile, resident MiB at the end)."""
    before = {name: cpu_seconds(process) for name, process in processes.items()}
    time.sleep(seconds)
    return {name: (cpu_seconds(process) - before[name], resident_mib(process)) for name, process in processes.items()}


def median_seconds(work, *arguments):
    return statistics.median(timeit.repeat(lambda: work(*arguments), number=1, repeat=9))


def folder_bytes(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
