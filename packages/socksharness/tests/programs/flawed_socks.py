"""The SOCKS side of flawed_proxy.py."""

import asyncio
import contextlib
import ipaddress
import socket

from flawed_relay import Peer, dial, hang, tunnel


def packed(host="0.0.0.0", port=0):
    ip = ipaddress.ip_address(host)
    return bytes([1 if ip.version == 4 else 4]) + ip.packed + port.to_bytes(2)


def reply(client, code, *address):
    client.send(bytes([5, code, 0]) + packed(*address[:2]))


async def serve(server, client):
    if await client.peek(1) == b"\x04" and not server.login:
        return await socks4(server, client)
    # check_server gives up on a server whose very first greeting goes wrong.
    flaw = server.flaw if len(server.clients) > 1 else None
    if await greet(flaw, client, 2 if server.login else 0):
        await request(server, client)


async def greet(flaw, client, method):
    client.reads_once = flaw == "reads the greeting once"
    client.hangs_at_the_end = flaw == "waits for the rest of a greeting"
    await client.peek(3 if client.reads_once else 2)
    version, methods = await client.take(1), await client.counted()
    client.reads_once = False
    if version != b"\x05" and flaw != "ignores the greeting's version":
        return False
    if flaw == "sees only the first method":
        methods = methods[:1]
    if flaw == "sees only 128 methods":
        methods = methods[:128]
    if flaw == "takes no methods for any" and not methods:
        methods = [method]
    if method not in methods and flaw != "ignores the methods":
        client.send(b"" if flaw == "closes in place of ff" else b"\x05\xff")
        return flaw == "serves after ff"
    client.send(bytes([4 if flaw == "greets with version 4" else 5, method]))
    if flaw == "drops what follows the greeting":
        client.unread = b""
    return method == 0 or await log_in(flaw, client)


async def log_in(flaw, client):
    if await client.peek(1) != b"\x01":
        return flaw == "lets a request skip the password"
    client.reads_once = flaw == "reads the password once"
    await client.peek(2)
    _, user, password = await client.take(1), await client.counted(), await client.counted()
    client.reads_once = False
    is_right = (user, password) == (b"ann", b"secret") or flaw == "takes any password"
    client.send(b"\x01\x00" if is_right else b"\x01\x01")
    if not is_right and flaw == "stays open after a wrong password":
        await hang()
    return is_right


async def address(peer, kind):
    if kind == 3:
        host = (await peer.counted()).decode()
    else:
        host = str(ipaddress.ip_address(await peer.take(4 if kind == 1 else 16)))
    return host, int.from_bytes(await peer.take(2))


async def request(server, client):
    flaw = server.flaw
    client.reads_once = flaw == "reads the request once"
    client.hangs_at_the_end = flaw == "waits for the rest of a request"
    version, command, _, kind = await client.take(4)
    if version != 5 and flaw != "ignores the request's version":
        return reply(client, 1)
    if kind not in (1, 3, 4):
        return reply(client, 1 if flaw == "gives 01 for an unknown address type" else 8)
    host, port = await address(client, kind)
    if flaw == "takes an empty name for localhost":
        host = host or "127.0.0.1"
    if flaw == f"forbids command {command}":
        return reply(client, 2)
    if flaw == f"fails command {command} with 01":
        return reply(client, 1)
    if flaw == f"declines address type {kind}":
        return reply(client, 8)
    if command == 2:
        return await bind(server, client)
    if command == 3:
        return await associate(flaw, client)
    if command != 1:
        return reply(client, 1 if flaw == "gives 01 for an unknown command" else 7)
    if flaw == f"grants address type {kind} without connecting":
        return reply(client, 0)
    try:
        target = await dial(host, port)
    except OSError:
        return await refuse(flaw, client)
    reply(client, 0)
    return await tunnel(server, client, target)


async def refuse(flaw, client):
    if flaw == "cuts a failure short":
        client.send(b"\x05\x05\x00")
    elif flaw != "closes in place of a failure":
        reply(client, {"grants a closed port": 0, "gives 01 for a closed port": 1}.get(flaw, 5))
    if flaw == "stays open after a failure":
        await hang()


async def socks4(server, client):
    flaw = server.flaw
    client.reads_once = flaw == "reads a SOCKS 4 request once"
    head = await client.take(8)
    await client.until(b"\0")
    is_4a = head[4:7] == bytes(3)
    host = (await client.until(b"\0")).decode() if is_4a else socket.inet_ntoa(head[4:])
    if flaw == "has no SOCKS 4":
        return
    try:
        target = await dial(host, int.from_bytes(head[2:4]))
    except OSError:
        if flaw != "closes in place of a failure":
            client.send(bytes([0, 90 if flaw == "grants a closed port" else 91]) + bytes(6))
        return
    if flaw == f"cuts a SOCKS {'4a' if is_4a else 4} reply short":
        client.send(b"\x00\x5a")
        return
    client.send(b"\x00\x5a" + bytes(6))
    await tunnel(server, client, target)


async def bind(server, client):
    arrivals = asyncio.Queue()
    listener = await asyncio.start_server(lambda *ends: arrivals.put_nowait(ends), "127.0.0.1", 0)
    with contextlib.closing(listener):
        reply(client, 0, *listener.sockets[0].getsockname())
        peer = Peer(*await arrivals.get())
    if server.flaw == "forbids BIND's peer":
        reply(client, 2)
    elif server.flaw != "replies once to BIND":
        which = "sockname" if server.flaw == "names itself as the peer" else "peername"
        reply(client, 0, *peer.writer.get_extra_info(which))
        await tunnel(server, client, peer)


async def associate(flaw, client):
    with socket.socket(type=socket.SOCK_DGRAM) as relay:
        relay.setblocking(False)
        relay.bind(("127.0.0.1", 0))
        reply(client, 0, *relay.getsockname())
        relaying = asyncio.create_task(relay_datagrams(flaw, relay))
        await client.rest()
        if flaw == "keeps an association":
            await hang()
        relaying.cancel()
        await asyncio.wait([relaying])


async def relay_datagrams(flaw, relay):
    client, targets = None, set()
    size = 1500 if flaw == "cuts a datagram at 1,500 bytes" else 1 << 16
    while True:
        data, sender = await asyncio.get_running_loop().sock_recvfrom(relay, size)
        if sender in targets:
            named = relay.getsockname() if flaw == "names itself as the sender" else sender
            relay.sendto(bytes(3) + packed(*named) + data, client)
            continue
        if sender[0] != "127.0.0.1" and flaw != "relays for a stranger":
            continue
        if len(data) < 10:
            if flaw == "stops at a short datagram":
                return
            continue
        if (data[2] and flaw != "ignores FRAG") or flaw == "drops every datagram":
            continue
        if data[3] == 3 and flaw == "drops a datagram to a name":
            continue
        end = 8 if data[3] == 1 else 5 + data[4]  # Of the host, which is always this machine.
        client, target = sender, ("127.0.0.1", int.from_bytes(data[end : end + 2]))
        targets.add(target)
        relay.sendto(data[10 if flaw == "takes every header for 10 bytes" else end + 2 :], target)
