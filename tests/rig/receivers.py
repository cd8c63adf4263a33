"""Places for alerts to go: a real Alertmanager, and a webhook whose answers a test chooses."""

import json
import shutil
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .processes import Process, free_port, is_listening
from .tools import unavailable


def alertmanager_command(folder, port):
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    if not program:
        unavailable("Alertmanager is not installed: it is Debian's prometheus-alertmanager")
    folder.mkdir(exist_ok=True)
    (folder / "config.yml").write_text("route: {receiver: nobody}\nreceivers: [{name: nobody}]\n")
    files = (f"--config.file={folder}/config.yml", f"--storage.path={folder}")
    return (program, *files, f"--web.listen-address=127.0.0.1:{port}", "--cluster.listen-address=")


class Alertmanager(Process):
    def __init__(self, folder):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__(*alertmanager_command(folder, self.port))

    def start(self):
        super().start()
        self.wait_until(lambda: is_listening(self.port), "Alertmanager's port")

    def firing(self, rule):
        with urllib.request.urlopen(f"{self.url}/api/v2/alerts") as reply:
            return [alert for alert in json.load(reply) if alert["labels"]["alertname"] == rule]


class Webhook:
    """`answer(body)` gives a status and headers. `taken` are the bodies that got a 200."""

    def __init__(self, answer=lambda body: (200, {})):
        self.answer, self.taken, self.request_times = answer, [], []
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.request_times.append(time.monotonic())
                status, headers = hook.answer(body)
                if status == 200:
                    hook.taken.append(body)
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook/s3cret"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
