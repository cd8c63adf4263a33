"""The kubelet's pod-resources socket: which container was given which device."""

import functools
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import grpc
from google.protobuf import descriptor_pb2, message_factory

from ..errors import UserError

MAX_REPLY_BYTES = 64 * 2**20
_TIMEOUT_SECONDS = 0.9
_CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
    ("grpc.default_authority", "localhost"),
    ("grpc.enable_http_proxy", 0),
    # A restarted kubelet must be found again at the next poll, not after gRPC's long back-off.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 500),
]


class Assignment(NamedTuple):
    namespace: str
    pod: str
    container: str
    resource: str
    device_id: str


class KubeletUnavailable(UserError):
    def __init__(self, cause: str, cure: str, reason: str) -> None:
        super().__init__(cause, cure)
        self.reason = reason


@functools.cache
def message_classes() -> dict[str, Any]:
    """Built from a descriptor rather than generated code, which would tie us to one release of protobuf."""
    assert __package__
    compiled = (resources.files(__package__) / "podresources.binpb").read_bytes()
    factory: Any = message_factory
    return factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(compiled).file)


class Kubelet:
    def __init__(self, socket: Path) -> None:
        self.socket = socket
        library: Any = grpc
        self._channel = library.insecure_channel(f"unix:{socket}", _CHANNEL_OPTIONS)
        self._list = self._channel.unary_unary("/v1.PodResourcesLister/List")

    def assignments(self) -> list[Assignment]:
        try:
            reply = message_classes()["v1.ListPodResourcesResponse"].FromString(self._list(b"", _TIMEOUT_SECONDS))
        except grpc.RpcError as error:
            self.check_socket()
            raise self._explain(error) from error
        return sorted(
            {
                Assignment(pod.namespace, pod.name, container.name, devices.resource_name, device_id)
                for pod in reply.pod_resources
                for container in pod.containers
                for devices in container.devices
                for device_id in devices.device_ids
            }
        )

    def close(self) -> None:
        self._channel.close()

    def check_socket(self) -> None:
        try:
            self.socket.stat()
        except PermissionError:
            cure = "Run the agent as root: the kubelet keeps that folder to itself."
            raise KubeletUnavailable(f"No permission to open {self.socket}", cure, "kubelet_unreachable") from None
        except OSError:
            cure = "Mount the kubelet's pod-resources folder, or name its socket with --kubelet-socket."
            cause = f"There is no kubelet socket at {self.socket}"
            raise KubeletUnavailable(cause, cure, "kubelet_unreachable") from None

    def _explain(self, error: Any) -> KubeletUnavailable:
        if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
            cause = f"The kubelet does not answer on {self.socket}"
            return KubeletUnavailable(cause, "Check that it is running.", "kubelet_unreachable")
        cause = f"The kubelet refused to list pod resources: {error.code().name}, {error.details()}"
        return KubeletUnavailable(cause, "Check what else polls it: all share 100 calls a second.", "kubelet_refused")
