"""A reference proxy that shares no code with socksharness, and has a switch for each flaw.

`flawed_proxy.py socks|http FLAW...` listens once for each flaw, and prints the ports. If a flaw's
name begins with "login: ", the proxy also asks for ann's password. "none" is a sound proxy.
"""

import asyncio
import contextlib
import functools
import sys
import types

import flawed_http
import flawed_socks
from flawed_relay import Peer


async def serve(protocol, server, reader, writer):
    client = Peer(reader, writer)
    server.clients.append(client)
    with contextlib.suppress(EOFError, OSError), contextlib.closing(writer):
        if server.flaw == "serves only five clients" and len(server.clients) > 5:
            return
        if server.flaw == "is blocked by a silent client" and len(server.clients) > 1:
            await asyncio.gather(*(other.has_spoken.wait() for other in server.clients[:-1]))
        await protocol.serve(server, client)


async def main(protocol, *flaws):
    ports = []
    for flaw in flaws:
        name = flaw.removeprefix("login: ")
        server = types.SimpleNamespace(flaw=name, login=name != flaw, clients=[], targets=[])
        module = {"socks": flawed_socks, "http": flawed_http}[protocol]
        listener = await asyncio.start_server(
            functools.partial(serve, module, server), "127.0.0.1", 0
        )
        ports.append(listener.sockets[0].getsockname()[1])
    print(*ports, flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main(*sys.argv[1:]))
