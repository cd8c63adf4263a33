"""Apache ZooKeeper, which ClickHouse's replicated tables need."""

from .processes import Process, free_port, is_listening
from .tools import cached, program, run, with_path

VERSION = "3.9.3"
_JARS = (
    ("org.apache.zookeeper", "zookeeper", VERSION),
    ("io.dropwizard.metrics", "metrics-core", "4.1.12.1"),
    ("org.xerial.snappy", "snappy-java", "1.1.10.5"),
)
_DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>test</groupId><artifactId>zookeeper</artifactId><version>1</version>
<dependencies>{"".join(_DEPENDENCY.format(*jar) for jar in _JARS)}</dependencies></project>"""


class ZooKeeper(Process):
    def __init__(self, folder):
        java = program("java", "openjdk=17")

        def fetch(cache):
            (cache / "pom.xml").write_text(_POM)
            goal = ("dependency:copy-dependencies", "-DoutputDirectory=libs")
            run(program("mvn", "maven"), "-q", "-B", *goal, cwd=cache, env=with_path(java))

        jars, self.port = cached(f"zookeeper-{VERSION}", fetch) / "libs" / "*", free_port()
        settings = folder / "zoo.cfg"
        listening = f"clientPortAddress=127.0.0.1\nclientPort={self.port}\nadmin.enableServer=false"
        settings.write_text(f"dataDir={folder}/zookeeper\n{listening}\nforceSync=no\n")
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        super().__init__(java, "-XX:TieredStopAtLevel=1", "-Xmx256m", "-cp", jars, main, settings)
        self.wait_until(lambda: is_listening(self.port), "ZooKeeper")
