"""The watcher down while pods come and go, on a real API server."""

import uuid

from msgspec import structs

from gpuledger.clock import now_ms
from gpuledger.schemas import PodState, decode
from gpuledger.schemas.objects import Heartbeat
from rig.queries import load, rows
from rig.records import CLUSTER, held, sample


def test_every_pod_is_billed_and_those_that_went_are_closed(kubeconfig, kubectl, topics, store, start):
    name = f"chaos-{uuid.uuid4().hex[:8]}"  # of the namespace and of the node
    kubectl("create", "namespace", name)
    kubectl.apply({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
    uids = {}

    def create(pod):
        spec = {"nodeName": name, "containers": [{"name": "main", "image": "none"}]}
        metadata = {"name": pod, "namespace": name, "labels": {"app": pod}}
        kubectl.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
        uids[pod] = kubectl("get", "pod", pod, "-n", name, "-o", "jsonpath={.metadata.uid}")

    def delete(*pods):
        kubectl("delete", "pod", *pods, "-n", name, "--force", "--grace-period=0")

    def sent():
        return [each for each in map(decode, topics.read("telemetry")) if each.key == f"{CLUSTER}/{name}"]

    def has_listed(pod):
        return any(isinstance(each, Heartbeat) and uids[pod] in (each.pod_uids or ()) for each in sent())

    topics.create()
    create("stays")
    create("goes")
    watcher = start("watch", *topics.arguments, "--cluster", CLUSTER, env={"KUBECONFIG": kubeconfig})
    watcher.wait_until(lambda: has_listed("goes"), "the first list")
    watcher.kill()
    create("comes-and-goes")
    create("comes")
    start_ms = now_ms()
    delete("goes", "comes-and-goes")
    watcher.start()
    watcher.wait_until(lambda: has_listed("comes"), "the second list")
    assert watcher.stop() == 0
    records = sent()
    delete("stays", "comes")
    kubectl("delete", "node", name)

    assert not any(isinstance(each, PodState) and each.deleted for each in records)
    shares = [held(pod, uid, duration_ms=1, namespace=name, gpu_us=250) for pod, uid in uids.items()]
    shared_gpu = structs.replace(sample(0, *shares, node=name, duration_ms=1), start_ms=start_ms)
    load(store, [shared_gpu, *records])
    query = "SELECT pod, labels['app'], reason, toInt64(gpu_seconds * 1000000) FROM ledger WHERE state = 'held'"
    assert sorted(rows(store, query)) == [
        ("comes", "comes", "", 250),
        ("comes-and-goes", "", "pod_unknown", 250),
        ("goes", "goes", "", 250),
        ("stays", "stays", "", 250),
    ]
    assert rows(store, "SELECT pod FROM pods WHERE deleted IS NOT NULL") == [("goes",)]
