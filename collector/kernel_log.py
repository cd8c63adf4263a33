"""New lines of the kernel's log."""

import os
from pathlib import Path
from typing import NamedTuple

_READ_BYTES = 16384  # /dev/kmsg gives one record a read, and refuses a buffer too small for it


class KernelLine(NamedTuple):
    sequence: int
    since_boot_us: int
    text: str


class KernelLog:
    """Reads /dev/kmsg, or a file in its format, from the moment it is opened. Opening may raise OSError."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self._descriptor, 0, os.SEEK_END)
        self._unfinished = b""

    def new_lines(self) -> list[KernelLine]:
        """Never blocks."""
        *complete, self._unfinished = (self._unfinished + self._read_all()).split(b"\n")
        lines: list[KernelLine] = []
        for line in complete:
            header, _, text = line.decode(errors="replace").partition(";")
            fields = header.split(",")
            # Only facility 0 is the kernel itself; programs can write to its log too.
            if len(fields) >= 3 and all(field.isdecimal() for field in fields[:3]) and int(fields[0]) < 8:
                lines.append(KernelLine(int(fields[1]), int(fields[2]), text))
        return lines

    def close(self) -> None:
        os.close(self._descriptor)

    def _read_all(self) -> bytes:
        chunks: list[bytes] = []
        while True:
            try:
                chunk = os.read(self._descriptor, _READ_BYTES)
            except BrokenPipeError:
                continue  # the ring buffer overtook us; the next read gives its oldest record
            except BlockingIOError:
                chunk = b""
            if not chunk:
                return b"".join(chunks)
            chunks.append(chunk)
