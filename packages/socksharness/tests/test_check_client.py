import sys

import pytest

from socksharness import (
    check_client,
)

CARELESS = """
import socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1].rpartition(":")[2]))) as stream:
    for message in (b"\\5\\1\\0", b"\\5\\1\\0\\1\\177\\0\\0\\1\\0P", b"GET / HTTP/1.0\\r\\n\\r\\n"):
        stream.sendall(message)
        stream.recv(99)
"""


def test_a_careless_client_is_caught():
    expected = {"connect": "pass", "remote-dns": "warn", "reply-05": "fail"}
    expected |= {"no-acceptable-method": "fail", "stall-at-reply": "warn"}
    results = check_client(
        [sys.executable, "-c", CARELESS, "{proxy}", "{url}"], expected, timeout=3
    )
    assert {result.id: result.verdict for result in results} == expected


@pytest.mark.parametrize("program", ["true", "false"])
def test_a_client_that_never_uses_the_proxy_cannot_be_tested(program):
    with pytest.raises(ConnectionError, match="does not use the proxy"):
        check_client([program, "{url}"])
