"""socksharness beside tiny-proxy. Exits with 1 if a target is missed."""

import asyncio
import contextlib
import multiprocessing
import re
import resource
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from socksharness import OPEN_ONLY, AsyncClient, harness

MB = 1_000_000
TINY = Path(__file__).parents[1] / "tests" / "programs" / "tiny_server.py"
OURS = """
import socksharness, signal
with socksharness.Proxy() as proxy:
    print(proxy.port, flush=True)
    signal.pause()
"""


@contextlib.contextmanager
def running(*arguments):
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as proxy:
        try:
            proxy.port = int(proxy.stdout.readline())
            yield proxy
        finally:
            proxy.terminate()


def tunnel(proxy, listener):
    """Return both ends of a new connection."""
    near = socket.create_connection(("127.0.0.1", proxy.port))
    near.sendall(b"\x05\x01\x00")
    assert near.recv(2) == b"\x05\x00"
    near.sendall(b"\x05\x01\x00\x01\x7f\x00\x00\x01" + listener.getsockname()[1].to_bytes(2))
    assert near.recv(10, socket.MSG_WAITALL)[:2] == b"\x05\x00"
    return near, listener.accept()[0]


def ping(near, far):
    with near, far:
        near.sendall(b"?")
        far.sendall(far.recv(1))
        assert near.recv(1) == b"?"


def handshakes(proxy, listener, count=300):
    began = time.perf_counter()
    for _ in range(count):
        ping(*tunnel(proxy, listener))
    return count / (time.perf_counter() - began)


def pour(far, megabytes):
    block = bytes(MB)
    for _ in range(megabytes):
        far.sendall(block)


def download(proxy, listener, megabytes=300, pause=0):
    near, far = tunnel(proxy, listener)
    sender = multiprocessing.get_context("fork").Process(target=pour, args=(far, megabytes))
    with near, far:
        sender.start()
        began, buffer = time.perf_counter(), bytearray(MB)
        for _ in range(megabytes):
            assert near.recv_into(buffer, MB, socket.MSG_WAITALL) == MB
            time.sleep(pause)
        sender.join()
        return megabytes / (time.perf_counter() - began)


async def sessions(open_client, port, count):
    began = time.perf_counter()
    for _ in range(count):
        async with await open_client() as client:
            await client.connect(("127.0.0.1", port))
            await client.send(b"?")
            assert await client.receive(1) == b"?"
    return count / (time.perf_counter() - began)


async def in_memory():
    async with harness(identity=OPEN_ONLY) as h:
        return await sessions(h.client, 80, 1000)


async def on_loopback(proxy):
    async def echo(reader, writer):
        writer.write(await reader.read(1))
        writer.close()

    async with await asyncio.start_server(echo, "127.0.0.1") as target:
        port = target.sockets[0].getsockname()[1]
        return await sessions(lambda: AsyncClient.open("127.0.0.1", proxy.port), port, 300)


def peak_megabytes(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000
    )


def one_round(proxy, listener):
    return download(proxy, listener), handshakes(proxy, listener), asyncio.run(on_loopback(proxy))


def main():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with running("-c", OURS) as ours, running(TINY) as tiny:
            rounds = [
                [*one_round(ours, listener), asyncio.run(in_memory()), *one_round(tiny, listener)]
                for _ in range(7)
            ]
            for ends in [tunnel(ours, listener) for _ in range(1000)]:
                ping(*ends)
        with running("-c", OURS) as ours:
            download(ours, listener, 10, pause=0.01)
            before = peak_megabytes(ours)
            download(ours, listener, 1000, pause=0.01)
            growth = peak_megabytes(ours) - before
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    targets = {
        "MB/s": 1.3,
        "Handshakes a second, bare sockets": 1,
        "Handshakes a second, AsyncClient": 1,
        "The same sessions in memory": 5,
    }
    met = growth < 5
    peers = [*medians[4:], medians[-1]]
    for (title, target), figure, peer in zip(targets.items(), medians[:4], peers, strict=True):
        print(f"{title}: {figure:.0f}, tiny-proxy {peer:.0f}: {figure / peer:.2f}x ({target})")
        met &= figure / peer >= target
    print("1,000 connections were open at once, and each carried data")
    print(f"1 GB to a slow reader: peak memory {before:.1f} MB, plus {growth:.1f} (under 5)")
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
