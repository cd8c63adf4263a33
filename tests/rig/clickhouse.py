"""A ClickHouse server: clickhouse-local, told to listen for HTTP."""

import sys
import tarfile
from pathlib import Path

from .processes import Process, free_port, is_listening
from .tools import cached, program, require_linux, run, with_path

VERSION = "26.7.3-stable.1"
USER, PASSWORD = "ledger", "battery-staple"

_USERS = f"""<clickhouse>
<profiles><default/><reader><readonly>1</readonly></reader></profiles><quotas><default/></quotas>
<users>
<default><password/><networks><ip>127.0.0.1</ip></networks><profile>default</profile></default>
<{USER}><password>{PASSWORD}</password><networks><ip>127.0.0.1</ip></networks><profile>default</profile></{USER}>
<reader><password>{PASSWORD}</password><networks><ip>127.0.0.1</ip></networks><profile>reader</profile></reader>
</users></clickhouse>"""
_LISTEN = "SYSTEM START LISTEN HTTP; SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size=1 FORMAT Null"


def _fetch_library(folder):
    npm = program("npm", "nodejs")
    run(npm, "pack", "--silent", f"@chdb/lib-linux-x64-gnu@{VERSION}", cwd=folder, env=with_path(npm))
    [archive] = folder.glob("*.tgz")
    with tarfile.open(archive) as package:
        package.extractall(folder, filter="data")
    archive.unlink()


def server_command(folder, host, port, config=""):
    """`config` is more of config.xml. Files in the folder's users.d add users."""
    require_linux("ClickHouse's binaries")
    [library] = cached(f"clickhouse-{VERSION}", _fetch_library).rglob("libchdb.so")
    (folder / "users.xml").write_text(_USERS)
    users = f"<users_config>{folder}/users.xml</users_config>"
    (folder / "config.xml").write_text(f"<clickhouse>{users}{config}</clickhouse>")
    return (
        *(sys.executable, "-P", Path(__file__).with_name("clickhouse_local.py"), library),
        *(f"--path={folder}/data", f"--config-file={folder}/config.xml"),
        *(f"--listen_host={host}", f"--http_port={port}", f"--query={_LISTEN}"),
    )


class Server(Process):
    def __init__(self, folder, config=""):
        self.port = free_port()
        self.url = f"http://{USER}:{PASSWORD}@127.0.0.1:{self.port}"
        super().__init__(*server_command(folder, "127.0.0.1", self.port, config))

    def start(self):
        super().start()
        self.wait_until(lambda: is_listening(self.port), "ClickHouse")
