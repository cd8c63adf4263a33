"""A real kubelet with real pods. It runs only inside the private namespaces that cluster/cluster makes."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest

from .apiserver import Kubectl
from .processes import GPULEDGER, Process
from .tools import kubernetes_bin, unavailable

IMAGE = "localhost/busybox:test"
NODE, NODE_IP = "node-1", "192.0.2.1"
_SCRIPT = Path(__file__).parent / "cluster" / "cluster"
_PACKAGES = "containerd runc busybox-static containernetworking-plugins iproute2 openssl"


class RealCluster:
    """`settings` are the CLUSTER_* variables of the script, such as `GPUS="nvidia0,nvidia1"`."""

    def __init__(self, **settings):
        if not Path("/sys/fs/cgroup/memory/memory.limit_in_bytes").exists():
            pytest.skip("the contained kubelet needs the cgroup v1 memory controller")
        if os.geteuid() != 0:
            unavailable("a real kubelet needs root")
        if not all(map(shutil.which, ("containerd", "runc", "busybox", "ip", "/usr/lib/cni/bridge"))):
            unavailable(f"a real kubelet needs Debian's {_PACKAGES}")
        name = f"gpuledger-{uuid.uuid4().hex[:8]}"
        self.state = Path(tempfile.gettempdir()) / name
        settings |= {"NAME": name, "STATE": self.state, "PATH": f"{kubernetes_bin()}:{Path(sys.executable).parent}"}
        self._script = ("env", *(f"CLUSTER_{key}={value}" for key, value in settings.items()), _SCRIPT)
        self.kubectl = Kubectl(*self.inside("kubectl"))

    def inside(self, *command, env=None):
        """The command line that runs `command` where the API server, the kubelet and its cgroups are seen."""
        variables = {"PYTHONPATH": os.environ.get("PYTHONPATH", ""), **(env or {})}
        return (*self._script, "exec", "env", *(f"{name}={value}" for name, value in variables.items()), *command)

    def gpuledger(self, *arguments, env=None):
        """Start a command inside. It gets no signals from outside, and ends with the cluster."""
        return Process(*self.inside(*GPULEDGER, *arguments, env=env))

    def __enter__(self):
        result = subprocess.run([*self._script, "up"], capture_output=True, text=True, check=False)
        if result.returncode:
            self.__exit__()
            pytest.fail(f"the cluster did not start:\n{result.stdout}{result.stderr}")
        return self

    def __exit__(self, *_):
        subprocess.run([*self._script, "down"], check=True)
