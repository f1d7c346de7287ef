"""socksharness beside tiny-proxy, each in a process of its own. Exits with 1 if a target is missed."""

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

import anyio

from socksharness import OPEN_ONLY, harness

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


async def sessions(count=1000):
    async with harness(identity=OPEN_ONLY) as h:
        began = time.perf_counter()
        for _ in range(count):
            async with await h.client() as client:
                await client.connect(("127.0.0.1", 80))
                await client.send(b"?")
                assert await client.receive(1) == b"?"
        return count / (time.perf_counter() - began)


def peak_megabytes(process):
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000
    )


def main():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with running("-c", OURS) as ours, running(TINY) as tiny:
            measures = [(work, proxy) for work in (download, handshakes) for proxy in (ours, tiny)]
            rounds = [
                [*(work(proxy, listener) for work, proxy in measures), anyio.run(sessions)]
                for _ in range(7)
            ]
            for ends in [tunnel(ours, listener) for _ in range(1000)]:
                ping(*ends)
        with running("-c", OURS) as ours:
            download(ours, listener, 10, pause=0.01)
            before = peak_megabytes(ours)
            download(ours, listener, 1000, pause=0.01)
            growth = peak_megabytes(ours) - before
    speed, their_speed, rate, their_rate, in_memory = map(
        statistics.median, zip(*rounds, strict=True)
    )
    rows = [
        ("MB/s", speed, their_speed, 1.3),
        ("Handshakes a second", rate, their_rate, 1),
        ("Sessions a second in memory", in_memory, their_rate, 5),
    ]
    for title, figure, peer, target in rows:
        print(
            f"{title}: {figure:.0f}, tiny-proxy {peer:.0f}: {figure / peer:.2f}x (at least {target})"
        )
    print("1,000 connections were open at once, and each carried data")
    print(f"1 GB to a slow reader: peak memory {before:.1f} MB, plus {growth:.1f} (under 5)")
    met = growth < 5 and all(figure / peer >= target for _, figure, peer, target in rows)
    sys.exit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()
