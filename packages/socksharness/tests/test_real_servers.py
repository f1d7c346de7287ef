"""check-server on three real proxies, whose behaviour was observed by other means."""

import contextlib
import getpass
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from socksharness import check_server

DANTE = """
logoutput: stderr
internal: 127.0.0.1 port = {port}
external: 127.0.0.1
external: ::1
clientmethod: none
socksmethod: none
user.privileged: {user}
user.unprivileged: {user}
client pass {{ from: 127.0.0.0/8 to: 127.0.0.0/8 }}
socks pass {{ from: 127.0.0.0/8 to: 127.0.0.0/8 }}
socks pass {{ from: 127.0.0.0/8 to: ::1/128 }}
"""
SERVERS = ["dante", "microsocks", "tiny-proxy"]
OBSERVED = {
    "greeting-fragmented": ("pass", "fail", "pass"),
    "pipelined": ("pass", "warn", "pass"),
    "no-acceptable-method": ("pass", "pass", "pass"),
    "unknown-command": ("warn", "pass", "fail"),
    "unknown-address-type": ("warn", "pass", "fail"),
    "connect-refused": ("pass", "pass", "fail"),
    "request-empty-name": ("pass", "pass", "fail"),
    "socks4-connect": ("pass", "unsupported", "unsupported"),
    "half-close": ("pass", "warn", "warn"),
    "bind": ("pass", "unsupported", "fail"),
    "udp": ("pass", "unsupported", "fail"),
    "udp-fragment": ("pass", "unsupported", "fail"),
}


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def start(program, tmp_path, until):
    @contextlib.contextmanager
    def start(name, *options):
        # While it is bound, the system gives the port to nobody who asks for a free one.
        with socket.socket() as reserved:
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            port = reserved.getsockname()[1]
            if name == "dante":
                (file := tmp_path / "conf").write_text(
                    DANTE.format(port=port, user=getpass.getuser())
                )
                command = [program("danted", "/usr/sbin/danted", "sockd"), "-f", file]
                command += ["-p", tmp_path / "pid"]
            elif name == "microsocks":
                command = [program("microsocks"), "-i", "127.0.0.1", "-p", str(port), *options]
            else:
                command = [sys.executable, Path(__file__).with_name("programs") / "tiny_server.py"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
                try:
                    port = int(server.stdout.readline()) if name == "tiny-proxy" else port
                    until(lambda: accepts(port) or server.poll() is not None, timeout=60)
                    assert server.poll() is None
                    yield "127.0.0.1", port
                finally:
                    server.terminate()

    return start


@pytest.mark.parametrize("name", SERVERS)
def test_the_verdicts_agree_with_what_was_observed(start, name):
    with start(name) as server:
        verdicts = {result.id: result.verdict for result in check_server(server, OBSERVED)}
    assert verdicts == {case: row[SERVERS.index(name)] for case, row in OBSERVED.items()}


def test_any_status_but_zero_rejects_a_password(start):
    with start("microsocks", "-u", "ann", "-P", "secret") as server:
        [result] = check_server(server, ["wrong-password"], login=("ann", "secret"))
    assert (result.verdict, "01 02" in result.detail) == ("pass", True)
