"""usage: tls_relay.py HOST PORT TO_PORT CERTIFICATE KEY     Ends TLS in front of a server, as a load balancer does."""

import asyncio
import contextlib
import ssl
import sys


async def pour(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while chunk := await reader.read(2**16):
            writer.write(chunk)
            await writer.drain()


async def main(host, port, to_port, certificate, key):
    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_connection(host, to_port)
        await asyncio.gather(pour(reader, to_server), pour(from_server, writer))

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    await (await asyncio.start_server(relay, host, port, ssl=context)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
