"""A TCP proxy that can forget its connections, as a load balancer does: what waits on them hears nothing more."""

import contextlib
import socket
import threading


class SilentProxy(contextlib.ExitStack):
    def __init__(self, target_port):
        super().__init__()
        self._target = ("127.0.0.1", target_port)
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.port = self._listener.getsockname()[1]
        self._generation = 0
        threading.Thread(target=self._accept, daemon=True).start()

    def forget_connections(self):
        self._generation += 1

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self.enter_context(self._listener.accept()[0])
                server = self.enter_context(socket.create_connection(self._target))
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._copy, args=(*ends, self._generation), daemon=True).start()

    def _copy(self, source, sink, from_client, generation):
        with contextlib.suppress(OSError):
            while (data := source.recv(65536)) and generation == self._generation:
                sink.sendall(data)
            if from_client:  # only a client that speaks learns that it was forgotten
                source.shutdown(socket.SHUT_RDWR)
            elif generation == self._generation:
                sink.shutdown(socket.SHUT_RDWR)
