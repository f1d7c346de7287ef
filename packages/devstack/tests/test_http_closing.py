"""Closing with requests under way.

The servers here would wait an hour for an ordinary request, so that a stream which is taken for
one hangs its test, with no need to time anything.
"""

import asyncio
import concurrent.futures
import socket
import threading

import httpx2
import pytest
import websockets.sync.client
from fastapi import FastAPI, WebSocket
from starlette.responses import Response, StreamingResponse

from devstack import Layer, http_server
from devstack._common.threads import Call

AN_HOUR = 3600


async def endless(chunk=b"data: 1\n\n", *, flood=False):
    yield chunk
    while flood:
        yield chunk
        await asyncio.sleep(0)
    await asyncio.Event().wait()


def serve(app, handler, drain_timeout=AN_HOUR):
    api = FastAPI()
    api.get("/")(handler)
    app.add(http_server({"/": api}, drain_timeout=drain_timeout))
    return app.assemble()


def get(url):
    with httpx2.Client(trust_env=False, verify=False) as client:
        return client.get(url)


@pytest.fixture
def outsider():
    """A client that the stack does not close."""
    with httpx2.Client(trust_env=False, verify=False) as client:
        yield client


def test_an_event_stream_is_ended_cleanly(app, outsider, caplog):
    with (
        serve(app, lambda: StreamingResponse(endless(), media_type="text/event-stream")) as stack,
        outsider.stream("GET", stack["http"].url) as response,
    ):
        stack.close()
        assert response.read() == b"data: 1\n\n"
    assert caplog.text == ""


def test_any_other_stream_is_seen_to_be_cut_short(app, outsider):
    with (
        serve(app, lambda: StreamingResponse(endless())) as stack,
        outsider.stream("GET", stack["http"].url) as response,
    ):
        stack.close()
        with pytest.raises(httpx2.RemoteProtocolError, match="incomplete"):
            response.read()


def test_a_client_that_has_stopped_reading_does_not_delay_closing(app, until):
    def flood():
        return StreamingResponse(
            endless(b"x" * 1_000_000, flood=True), media_type="text/event-stream"
        )

    with serve(app, flood) as stack, socket.socket() as client:
        client.connect(("127.0.0.1", stack["http"].port))
        client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 200"
        stack.close()
        until(lambda: not client.recv(1 << 24))


def test_idle_and_silent_connections_are_closed(app, outsider):
    with serve(app, lambda: 1) as stack, socket.socket() as silent:
        outsider.get(stack["http"].url)
        silent.connect(("127.0.0.1", stack["http"].port))
        outsider.get(stack["http"].url)
        stack.close()
        assert silent.recv(1) == b""


def test_a_websocket_is_told_that_the_server_is_going(app):
    api = FastAPI()

    @api.websocket("/")
    async def deaf(websocket: WebSocket):
        await websocket.accept()
        await asyncio.Event().wait()

    app.add(http_server({"/": api}, drain_timeout=AN_HOUR))
    with (
        app.assemble() as stack,
        # Pings would take a thread that the client never joins.
        websockets.sync.client.connect(
            f"ws://127.0.0.1:{stack['http'].port}", proxy=None, ping_interval=None
        ) as client,
    ):
        stack.close()
        with pytest.raises(websockets.ConnectionClosed, match="1012"):
            client.recv()


@pytest.mark.parametrize("closed_by", ["client", "stack"])
def test_an_endless_wsgi_response_ends_with_its_client_or_its_stack(app, outsider, closed_by):
    ended = threading.Event()

    def stream(environ, start_response):
        start_response("200 OK", [("Content-Type", "text/event-stream")])
        try:
            while True:
                yield b"data: 1\n\n"
        finally:
            ended.set()

    app.add(http_server({"/": stream}, drain_timeout=AN_HOUR))
    with app.assemble() as stack, outsider.stream("GET", stack["http"].url) as response:
        (response if closed_by == "client" else stack).close()
        assert ended.wait(20)


def test_the_thread_of_an_answered_wsgi_request_ends_with_the_stack(app, monkeypatch):
    threads, looked, run = [], threading.Event(), Call._run

    def run_and_linger(call, function):  # As a thread does on a busy machine.
        run(call, function)
        looked.wait(0.3)

    def answer(environ, start_response):
        threads.append(threading.current_thread())
        start_response("204 No Content", [])
        return []

    monkeypatch.setattr(Call, "_run", run_and_linger)
    app.add(http_server({"/": answer}))
    with app.assemble() as stack:
        stack.client().get("/")
    alive = [each.is_alive() for each in threads]
    looked.set()
    assert alive == [False]


def test_an_ordinary_request_is_finished_whole(app, accepts):
    arrived = threading.Event()

    async def slow():
        arrived.set()
        while accepts(port):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return Response(b"x" * 20_000_000)

    with serve(app, slow) as stack, concurrent.futures.ThreadPoolExecutor() as pool:
        port = stack["http"].port
        answer = pool.submit(get, stack["http"].url)
        assert arrived.wait(20)
        stack.close()
    assert len(answer.result().content) == 20_000_000


def test_a_request_that_outlasts_the_drain_gets_a_503_before_its_needs_close(app, events):
    arrived = threading.Event()

    def db():
        yield
        events.append("close db")

    async def hang():
        try:
            arrived.set()
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    app.add(Layer("db", db))
    with serve(app, hang, 0.05) as stack, concurrent.futures.ThreadPoolExecutor() as pool:
        answer = pool.submit(get, stack["http"].url)
        assert arrived.wait(20)
        stack.close()
    assert answer.result().status_code == 503
    assert events == ["cancelled", "close db"]
