"""Pod UIDs, which pod-resources leaves out, from the names of the kubelet's log folders."""

import contextlib
import os
import re
from pathlib import Path

# A static pod's folder ends in a hash without dashes. The API does not know it by that, so it is found by name.
_FOLDER = re.compile(r"([^_]+)_([^_]+)_([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")


class PodFolders:
    def __init__(self, pod_logs: Path) -> None:
        self._pod_logs = pod_logs
        self._uids: dict[tuple[str, str], list[str]] = {}
        self._holding: set[str] = set()
        self._released: set[str] = set()

    def uids(self, holding: set[tuple[str, str]]) -> dict[tuple[str, str], str]:
        """For the (namespace, name) of the pods that hold devices now. A pod whose UID is in doubt is left out."""
        self._scan()
        uids = {pod: self._uids[pod][-1] for pod in holding if pod in self._uids}
        # A folder outlives its pod, and a successor holds devices before it has a folder of its own.
        present = {uid for namesakes in self._uids.values() for uid in namesakes}
        self._released = (self._released | (self._holding - set(uids.values()))) & present
        self._holding = set(uids.values())
        return {pod: uid for pod, uid in uids.items() if uid not in self._released}

    def _scan(self) -> None:
        """Keep each name's UIDs in the order in which their folders appeared."""
        found: dict[tuple[str, str], list[tuple[int, int, str]]] = {}
        with contextlib.suppress(OSError), os.scandir(self._pod_logs) as entries:
            for entry in entries:
                if match := _FOLDER.fullmatch(entry.name):
                    pod, uid = (match[1], match[2]), match[3]
                    known = self._uids.get(pod, [])
                    with contextlib.suppress(OSError):
                        age = (0, known.index(uid)) if uid in known else (1, entry.stat().st_mtime_ns)
                        found.setdefault(pod, []).append((age[0], age[1], uid))
        self._uids = {pod: [uid for *_, uid in sorted(namesakes)] for pod, namesakes in found.items()}
