import os
import subprocess
import sys
from pathlib import Path

import pytest

from socksharness import Identity, Proxy, accounts

FETCH = Path(__file__).with_name("programs") / "fetch.py"


@pytest.fixture(params=["curl", "requests", "python-socks", "httpx"])
def client(request):
    return request.param


@pytest.fixture
def command(client, program):
    if client == "curl":
        return [program("curl"), "-fsS", "-x", "{proxy}", "{url}"]
    return [sys.executable, str(FETCH), client, "{proxy}", "{url}"]


def run(*command, **options):
    return subprocess.check_output(command, text=True, **options).strip()


@pytest.mark.parametrize("identity", [None, Identity("ann", "secret")], ids=["open", "login"])
def test_a_real_client_reaches_a_virtual_host_by_name(command, website, identity):
    with Proxy(provider=identity and accounts(identity)) as proxy:
        proxy.route("shop.test", website)
        places = {"proxy": proxy.url_for(identity=identity), "url": "http://shop.test/"}
        assert run(*(word.format(**places) for word in command)) == "hello shop.test"
    [seen] = proxy.transcripts
    assert (seen.target, seen.identity, seen.violation) == (("shop.test", 80), identity, None)


@pytest.mark.parametrize(
    ("scheme", "version", "is_name"),
    [("socks5h", 5, True), ("socks5", 5, False), ("socks4a", 4, True), ("socks4", 4, False)],
)
def test_a_transcript_shows_who_resolved_the_name(
    socks_proxy, website, program, scheme, version, is_name
):
    env = os.environ | {"NO_PROXY": "localhost"} | socks_proxy.env_for(scheme)
    assert run(program("curl"), "-4fsS", f"http://localhost:{website}/", env=env).startswith(
        "hello"
    )
    [seen] = socks_proxy.transcripts
    assert (seen.version, seen.target.is_name) == (version, is_name)
