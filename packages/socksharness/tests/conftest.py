import contextlib
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio
import pytest
from anyio.streams.tls import TLSStream

from socksharness import OPEN_AND_BIND, Client, Server, harness
from socksharness._cli.main import main


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture
def talk():
    """`async with talk(server) as client` is one conversation in memory."""

    @contextlib.asynccontextmanager
    async def talk(server=None, identity=OPEN_AND_BIND):
        async with harness(server or Server(), identity=identity) as h, await h.client() as client:
            yield client

    return talk


@pytest.fixture
def async_until():
    async def async_until(condition):
        with anyio.fail_after(10):
            while not condition():
                await anyio.lowlevel.checkpoint()

    return async_until


@pytest.fixture
def dial(socks_proxy):
    """Open raw clients of the proxy, which close with the test."""
    with contextlib.ExitStack() as clients:
        yield lambda proxy=socks_proxy: clients.enter_context(Client.open(proxy.host, proxy.port))


@pytest.fixture
def echo():
    async def echo(stream):
        async for data in stream:
            await stream.send(data)

    return echo


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        yield listener


class Hello(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"hello {self.headers['Host']}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def website():
    """The port of a real HTTP server."""
    with HTTPServer(("127.0.0.1", 0), Hello) as server:
        (thread := threading.Thread(target=server.serve_forever, args=[0.01])).start()
        yield server.server_port
        server.shutdown()
        thread.join()


@pytest.fixture
def run(capsys):
    """Run the command line, and give its status and all that it printed."""

    def run(*arguments):
        try:
            status = main([*map(str, arguments)])
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return run


@pytest.fixture
def secure_site():
    """Make a route that serves HTTPS for shop.test, with a certificate from this authority."""

    def make(authority):
        async def site(stream):
            secure = await TLSStream.wrap(stream, ssl_context=context, standard_compatible=False)
            await secure.receive()
            await secure.send(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecure")

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("shop.test").configure_cert(context)
        return site

    return make
