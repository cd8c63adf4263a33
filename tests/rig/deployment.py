"""Servers beside a real kubelet, set up as docker-compose.yml says, and that file's own services as pods."""

import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

from . import clickhouse, image, kafka
from .certificates import make_ca, make_certificate
from .processes import Process
from .real_cluster import NODE_IP
from .tools import cached, program, run, unavailable

SCRAM_ADDRESS, HTTPS_ADDRESS = f"{NODE_IP}:9094", f"{NODE_IP}:8443"
MANAGED_PREFIX = "acme.gpus"
_RIG = Path(__file__).parent

# What a managed Kafka has beyond the Compose file's.
_MANAGED = """
listeners={KAFKA_LISTENERS},SASL_SSL://{address}
advertised.listeners={KAFKA_ADVERTISED_LISTENERS},SASL_SSL://{address}
listener.security.protocol.map={KAFKA_LISTENER_SECURITY_PROTOCOL_MAP},SASL_SSL:SASL_SSL
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location={folder}/server.pem
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
"""


class Servers(contextlib.ExitStack):
    """They listen in the cluster's private network, and end with it."""

    def __init__(self, cluster, folder, compose):
        super().__init__()
        self._cluster, self._folder, self._compose = cluster, folder, compose
        self.ca_file = make_ca(folder)
        self._identity = make_certificate(folder, "server", "/CN=server", hosts=f"IP:{NODE_IP}")

    def start(self):
        self._start_clickhouse()
        self._start_alertmanager()
        self._start_kafka()

    def fetch(self, url, *arguments):
        """The body, or None."""
        command = self._cluster.inside(
            program("curl", "curl"), "--silent", "--fail", "--max-time", "60", *arguments, url
        )
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        return None if result.returncode else result.stdout

    def _start(self, port, *command, env=None):
        process = self.enter_context(Process(*self._cluster.inside(*command, env=env)))
        probe = self._cluster.inside("ss", "-Hltn", f"src {NODE_IP}:{port}")
        process.wait_until(lambda: run(*probe).stdout, f"port {port}")

    def _start_clickhouse(self):
        service, folder = self._compose["services"]["clickhouse"], self._folder / "clickhouse"
        (folder / "users.d").mkdir(parents=True)
        [users] = [volume for volume in service["volumes"] if "users.d" in volume["target"]]
        shutil.copy(users["source"], folder / "users.d")
        self._start(8123, *clickhouse.server_command(folder, NODE_IP, 8123), env=service["environment"])
        self._start(8443, sys.executable, "-P", _RIG / "tls_relay.py", NODE_IP, 8443, 8123, *self._identity)

    def _start_alertmanager(self):
        found = shutil.which("prometheus-alertmanager") or unavailable("needs Debian's prometheus-alertmanager")
        config = self._folder / "alertmanager.yml"
        config.write_text(self._compose["configs"]["alertmanager"]["content"])
        flags = (f"--config.file={config}", "--storage.path=/var/lib/alertmanager", "--cluster.listen-address=")
        self._start(9093, found, *flags, f"--web.listen-address={NODE_IP}:9093")

    def _start_kafka(self):
        variables, folder = self._compose["services"]["kafka"]["environment"], self._folder / "kafka"
        jars = cached(f"kafka-{kafka.VERSION}", kafka._fetch_jars) / "libs" / "*"
        java = (kafka._java(), "-XX:TieredStopAtLevel=1", variables["KAFKA_HEAP_OPTS"], "-cp", jars)
        folder.mkdir()
        for name in ("server.properties", "log4j2.yaml", "tools-log4j2.yaml"):
            (folder / name).touch()
        (folder / "server.pem").write_text("".join(each.read_text() for each in reversed(self._identity)))

        # The official image's own code turns the variables into settings, and formats the disk.
        places = [word for kind in ("default", "mounted", "final") for word in (f"--{kind}-configs-dir", folder)]
        run(*self._cluster.inside(*java, "kafka.docker.KafkaDockerWrapper", "setup", *places, env=variables))
        settings = folder / "server.properties"
        settings.write_text(settings.read_text() + _MANAGED.format(address=SCRAM_ADDRESS, folder=folder, **variables))
        run(*self._cluster.inside("rm", "-r", variables["KAFKA_LOG_DIRS"]))  # the first user is added by formatting
        user = f"SCRAM-SHA-512=[name={kafka.USER},password={kafka.PASSWORD}]"
        formatting = ("format", "-t", variables["CLUSTER_ID"], "-c", settings, "--add-scram", user)
        run(*self._cluster.inside(*java, "kafka.tools.StorageTool", *formatting))
        self._start(9094, *java, "kafka.Kafka", settings)
        administrator = (sys.executable, "-P", _RIG / "kafka_administrator.py")
        run(*self._cluster.inside(*administrator, "127.0.0.1:29092", MANAGED_PREFIX, kafka.USER))


def compose_pod(name, service, more_environment):
    """What Docker would run for a service. Its health check is the pod's readiness."""
    sources = [{"emptyDir": {}} for _ in service["tmpfs"]]
    mounts = [{"mountPath": path} for path in service["tmpfs"]]
    for volume in service.get("volumes", ()):
        sources.append({"hostPath": {"path": volume["source"]}} if volume["type"] == "bind" else {"emptyDir": {}})
        mounts.append({"mountPath": volume["target"], "readOnly": volume.get("read_only", False)})
    security = {
        "privileged": service.get("privileged", False),
        "readOnlyRootFilesystem": service["read_only"],
        "capabilities": {"drop": service.get("cap_drop", []), "add": service.get("cap_add", [])},
    }
    if "user" in service:
        security["runAsUser"], security["runAsGroup"] = map(int, service["user"].split(":"))
    container = {
        "name": name,
        "image": f"{image.REPOSITORY}:{image.TAG}",
        "args": service["command"],
        "env": [{"name": key, "value": value} for key, value in (service["environment"] | more_environment).items()],
        "securityContext": security,
        "volumeMounts": [mount | {"name": f"v{number}"} for number, mount in enumerate(mounts)],
    }
    if check := service["healthcheck"].get("test"):
        container["readinessProbe"] = {"exec": {"command": check[1:]}, "timeoutSeconds": 20}
    spec = {
        "containers": [container],
        "volumes": [source | {"name": f"v{number}"} for number, source in enumerate(sources)],
        "hostAliases": [{"ip": NODE_IP, "hostnames": ["kafka", "clickhouse", "alertmanager"]}],
        "hostPID": service.get("pid") == "host",
        "hostNetwork": service.get("network_mode") == "host",
        "enableServiceLinks": False,
        "automountServiceAccountToken": False,
    }
    if service.get("uts") == "host":
        spec["hostname"] = "node-1"
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "compose"}, "spec": spec}
