"""Joining a sample's shares with their pods."""

from ..schemas import NodeSample
from .pods import PodBook


def attribute(sample: NodeSample, pods: PodBook) -> None:
    """Fill in each share's owner, in place, as it was when the share began."""
    for gpu in sample.gpus:
        for share in gpu.shares:
            time_ms = sample.start_ms + share.offset_ms
            pod = pods.find(share.namespace, share.pod, share.pod_uid, time_ms)
            share.owner = pod.owner_at(time_ms) if pod else None
