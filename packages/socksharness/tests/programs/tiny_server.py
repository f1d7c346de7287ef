"""tiny-proxy on a loopback port, which it prints."""

import anyio
from anyio.abc import SocketAttribute
from tiny_proxy import Socks5ProxyHandler


async def main():
    listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
    print(listener.extra(SocketAttribute.local_port), flush=True)
    await listener.serve(Socks5ProxyHandler().handle)


anyio.run(main)
