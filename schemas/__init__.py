"""The records on gpuledger's Kafka topics. `decode` turns a message into one of them."""

from .alerts import Alert
from .codec import MalformedRecord, UnreadableVersion, decode, encode
from .dead_letters import DeadLetter
from .incidents import Incident
from .objects import ClusterEvent, NodeState, PodState
from .samples import GpuSample, NodeSample, Share

__all__ = [
    "Alert",
    "ClusterEvent",
    "DeadLetter",
    "GpuSample",
    "Incident",
    "MalformedRecord",
    "NodeSample",
    "NodeState",
    "PodState",
    "Share",
    "UnreadableVersion",
    "decode",
    "encode",
]
