"""The real controller manager on a real API server. A thread stands in for the kubelet, another for metrics-server."""

import base64
import contextlib
import json
import re
import ssl
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .apiserver import ApiServer
from .certificates import make_certificate
from .processes import wait_until

LONG_AGO = "2020-01-01T00:00:00Z"
_RUNNING = {
    "phase": "Running",
    "startTime": LONG_AGO,
    "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO}],
}
_METRICS = "metrics.k8s.io/v1beta1"


def call(url, tls, method="GET", body=None, headers=()):
    """The status and the JSON of a reply."""
    content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": content_type, **dict(headers)}, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    try:
        reply = opener.open(request, timeout=60)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        text = reply.read()
        return reply.status, json.loads(text) if text.startswith(b"{") else text.decode()


def client_tls(server, name=None):
    tls = ssl.create_default_context(cafile=server.ca_file)
    if name:
        tls.load_cert_chain(server.folder / f"{name}.crt", server.folder / f"{name}.key")
    return tls


def resource(api_version, kind, name, namespace="default", labels=None, **rest):
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def container(name, cpu=None, gpus=0, **rest):
    amounts = {"requests": {"cpu": cpu} if cpu else {}, "limits": {"nvidia.com/gpu": gpus} if gpus else {}}
    return {"name": name, "image": "none", "resources": amounts, **rest}


def deployment(name, replicas, *containers, **pod_spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **pod_spec}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return resource("apps/v1", "Deployment", name, spec=spec)


def on_resource(percent, name="cpu"):
    target = {"type": "Utilization", "averageUtilization": percent}
    return {"type": "Resource", "resource": {"name": name, "target": target}}


def on_pods(name, average):
    target = {"type": "AverageValue", "averageValue": average}
    return {"type": "Pods", "pods": {"metric": {"name": name}, "target": target}}


def hpa(name, *metrics, target=None, namespace="default", **spec):
    reference = {"apiVersion": "apps/v1", "kind": "Deployment", "name": target or name}
    spec = {"scaleTargetRef": reference, "maxReplicas": 20, "metrics": metrics, **spec}
    return resource("autoscaling/v2", "HorizontalPodAutoscaler", name, namespace, spec=spec)


def account(user, *rules):
    """The objects that give a user these rules, each (API group, resources, verbs)."""
    group = "rbac.authorization.k8s.io"
    listed = [{"apiGroups": [api_group], "resources": names, "verbs": verbs} for api_group, names, verbs in rules]
    binding = {
        "subjects": [{"kind": "User", "name": user}],
        "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": user},
    }
    return [
        resource(f"{group}/v1", "ClusterRole", user, rules=listed),
        resource(f"{group}/v1", "ClusterRoleBinding", user, **binding),
    ]


class AutoscalingCluster(ApiServer):
    """`cpu[APP]` is what each container of that app's pods uses. Pods with a node selector stay Pending."""

    def __init__(self, folder):
        super().__init__(folder)
        self.cpu = {}
        self._admin = client_tls(self, "admin")
        self._stop = threading.Event()
        self.serving_files = make_certificate(folder, "served", "/CN=served", hosts="DNS:*.default.svc,IP:127.0.0.1")
        self.start_program(
            *("kube-controller-manager", "--kubeconfig", self.kubeconfig, "--leader-elect=false", "--secure-port=0"),
            *("--controllers=horizontalpodautoscaling,deployment,replicaset", "--kube-api-qps=500"),
            *("--horizontal-pod-autoscaler-sync-period=2s", "--horizontal-pod-autoscaler-downscale-stabilization=1s"),
        )
        threading.Thread(target=self._start_pods, daemon=True).start()
        self.callback(self._stop.set)

    def call(self, path, method="GET", body=None):
        return call(f"https://127.0.0.1:{self.port}{path}", self._admin, method, body)[1]

    def pods(self, app):
        return self.call(f"/api/v1/namespaces/default/pods?labelSelector=app%3D{app}")["items"]

    def replicas(self, name):
        return self.call(f"/apis/apps/v1/namespaces/default/deployments/{name}/scale")["spec"].get("replicas", 0)

    def conditions(self, name):
        """Reason, to message."""
        status = self.call(f"/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/{name}")["status"]
        return {each["reason"]: each["message"] for each in status.get("conditions", ())}

    def register(self, group, version, port):
        name = group.partition(".")[0]
        spec = {"group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100}
        spec["service"] = {"namespace": "default", "name": name, "port": port}
        spec["caBundle"] = base64.b64encode(self.ca_file.read_bytes()).decode()
        self.kubectl.apply(
            resource("v1", "Service", name, spec={"type": "ExternalName", "externalName": "localhost"}),
            resource("apiregistration.k8s.io/v1", "APIService", f"{version}.{group}", spec=spec),
        )
        wait_until(lambda: "resources" in self.call(f"/apis/{group}/{version}"), group)

    def serve_resource_metrics(self):
        answer = self._metrics_reply

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = answer(self.path)
                self.send_response(200 if body else 404)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            def log_message(self, *_):
                pass

        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*self.serving_files)
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        self.register("metrics.k8s.io", "v1beta1", server.server_port)

    def _metrics_reply(self, path):
        if path.partition("?")[0] == f"/apis/{_METRICS}":
            pods = {"name": "pods", "singularName": "", "namespaced": True, "kind": "PodMetrics", "verbs": ["list"]}
            return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": _METRICS, "resources": [pods]}
        if not (match := re.search(r"labelSelector=app%3D([a-z-]+)", path)):
            return {}
        usage = {"cpu": self.cpu.get(match[1]), "memory": "1Mi"}
        items = [
            {
                "metadata": {key: pod["metadata"][key] for key in ("name", "namespace", "labels")},
                **{"timestamp": pod["metadata"]["creationTimestamp"], "window": "5s"},
                "containers": [{"name": each["name"], "usage": usage} for each in pod["spec"]["containers"]],
            }
            for pod in (self.pods(match[1]) if usage["cpu"] else ())
        ]
        return {"kind": "PodMetricsList", "apiVersion": _METRICS, "metadata": {}, "items": items}

    def _start_pods(self):
        pods = "/api/v1/namespaces/default/pods"
        while not self._stop.wait(0.3):
            with contextlib.suppress(OSError):
                for pod in self.call(f"{pods}?fieldSelector=status.phase%3DPending").get("items", ()):
                    if "nodeSelector" not in pod["spec"]:
                        self.call(f"{pods}/{pod['metadata']['name']}/status", "PATCH", {"status": _RUNNING})
