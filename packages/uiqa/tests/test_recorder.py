"""The script that runs in the page: it must hear everything, and the app must not notice it."""

import itertools
import random
import sys

import pytest

import uiqa
from uiqa._instance import scripts

# Stands under the recorder's `fetch`, since a network would join the chunks again.
CHUNKED = """window.fetch = ((real) => async (url, ...rest) => !window.chunks ? real(url, ...rest) :
  new Response(new ReadableStream({
    pull: (out) => chunks.length ? out.enqueue(new Uint8Array(chunks.shift())) : out.close(),
  }), {headers: {"Content-Type": "text/event-stream"}}))(fetch)"""


@pytest.fixture(scope="module")
def running(new_project):
    with new_project() as project:
        config = project.write("uiqa.toml", '[events]\nbridge = "bus.notify"')
        project.write("index.html", "")
        with uiqa.start([sys.executable, project.programs / "stage.py"], config=config) as app:
            app._instance.tabs.watchers.insert(0, lambda context: context.add_init_script(CHUNKED))
            app.goto("/")
            yield project, app


@pytest.fixture
def load(running):
    """Open a page. Give it, and a function that lists the events since."""
    project, app = running

    def open_page(html=""):
        name = project.write(f"{abs(hash(html))}.html", html).name
        before = len(app.events.all())
        app.goto(name)
        return app.page, lambda: [(e.name, e.payload) for e in app.events.all()[before:]]

    return open_page


def test_sockets_and_sources_stay_native(load):
    page, events = load()
    checks = page.evaluate("""async () => {
      class Mine extends WebSocket { hello() { this.send("hello") } }
      const socket = new Mine(`ws://${location.host}/ws/`), source = new EventSource("/stream");
      socket.onopen = socket.hello;
      socket.addEventListener("message", () => { throw Error("a handler's own") });
      const { data, isTrusted } = await new Promise((resolve) => (socket.onmessage = resolve));
      const thrown = (work) => { try { work() } catch (error) { return error.name } };
      return [
        data === "hello", isTrusted, socket instanceof Mine, socket instanceof WebSocket,
        source instanceof EventSource, source.constructor === EventSource,
        WebSocket.OPEN === 1, EventSource.CLOSED === 2, WebSocket.name === "WebSocket",
        String(WebSocket).includes("native code"),
        thrown(() => WebSocket("/")) === "TypeError",
        thrown(() => new WebSocket("bad:")) === "SyntaxError",
        !Object.keys(window).includes("__uiqa"),
      ];
    }""")
    assert all(checks), checks
    assert events() == [("message", "hello")]


def test_a_strict_content_security_policy_stops_nothing(load, running):
    policy = "default-src 'self'; require-trusted-types-for 'script'"
    page, events = load(f'<meta http-equiv="Content-Security-Policy" content="{policy}">')
    page.evaluate("window.bus = {notify: (name, n) => n + 1}")
    assert running[1].call("bus.notify", "a", 1) == 2
    assert scripts.evaluate(page, "1 + 1", 5) == 2
    assert events() == [("a", 1)]


def test_a_stream_gives_the_same_events_and_bytes_however_it_is_cut(load):
    page, events = load()
    rng, expected = random.Random(1), []
    for _ in range(40):
        lines = []
        for name in rng.choices(["a", "é", "message"], k=3):
            data = [
                "x" + "".join(rng.choices("é🎵: \u2028z", k=4)) for _ in range(rng.randint(1, 3))
            ]
            space = rng.choice(["", " "])
            lines += [": note", "id: 1", f"event:{space}{name}"]
            lines += [*(f"data:{space}{each}" for each in data), "", "event: empty", ""]
            expected.append((name, "\n".join(data)))
        text = rng.choice(["\n", "\r", "\r\n"]).join([*lines, "data: unfinished"])
        raw = rng.choice([b"", b"\xef\xbb\xbf"]) + text.encode()
        cuts = sorted(rng.choices(range(len(raw)), k=rng.choice([0, 5, 200])))
        chunks = [list(raw[a:b]) for a, b in itertools.pairwise([0, *cuts, len(raw)])]
        read = "async (given) => (window.chunks = given, (await fetch('/')).text())"
        assert page.evaluate(read, chunks) == text
    assert events() == expected


def test_a_streams_response_keeps_its_properties_and_can_be_cloned(load):
    page, events = load()
    facts = page.evaluate(r"""async () => {
      const response = await fetch("/stream"), copy = response.clone();
      for (const body of ["data: 1\n\n", ""]) await fetch("/push", {method: "POST", body});
      return [copy.url === location.origin + "/stream", response.type, response.status,
              await response.text(), await copy.text(), response.bodyUsed];
    }""")
    assert facts == [True, "basic", 200, *[": open\n\ndata: 1\n\n"] * 2, True]
    assert events() == [("message", 1)]


@pytest.mark.parametrize("ending", ["response.body.cancel()", "control.abort()"])
def test_giving_up_a_stream_closes_its_connection(load, until, ending):
    page, _ = load()
    streams = "async () => (await (await fetch('/status')).json()).streams"
    page.evaluate("window.control = new AbortController()")
    page.evaluate("async () => { window.response = await fetch('/stream', control) }")
    until(lambda: page.evaluate(streams) == 1)
    page.evaluate(ending)
    until(lambda: page.evaluate(streams) == 0)


@pytest.mark.parametrize(
    "definition",
    [
        "window.bus = {notify() {}}",
        "var bus = {}; bus.notify = () => {}",
        "function bus() {}; bus.notify = () => {}",
        "window.bus = new (class { notify() {} })",
        "window.bus = {notify() {}}; const f = bus.notify; bus.notify = (...a) => f(...a)",
        "window.bus = {notify() {}}; const f = bus.notify; bus.notify = (n) => f(`ui.${n}`)",
        "window.bus = {notify() {}}; const f = bus.notify; bus.notify = async (n) => f(await n)",
    ],
)
def test_a_bridge_call_is_recorded_once_however_the_function_came(load, definition):
    _, events = load(f"<script>{definition}</script><script>bus.notify('a', 1)</script>")
    assert events() == [("a", 1)]


def test_a_bridge_call_from_within_a_handler_is_an_event_of_its_own(load):
    page, events = load(
        "<script>bus = {notify: (name, n) => n && bus.notify(name, n - 1)}</script>"
    )
    page.evaluate("bus.notify('a', 1)")
    assert events() == [("a", 1), ("a", 0)]


def test_a_bridge_keeps_its_receiver_result_and_errors_whatever_it_is_given(load):
    page, events = load("<script>bus = {notify(n, o) { if (!o) throw 7; return this }}</script>")
    assert page.evaluate("""() => {
      const shared = {}, loop = {big: 1n, pair: [shared, shared]}; loop.self = loop;
      const hostile = {get x() { throw 1 }};
      try { bus.notify("thrown") } catch (error) {
        return [error, bus.notify("loop", loop) === bus, bus.notify("hostile", hostile) === bus];
      }
    }""") == [7, True, True]
    loop = {"big": "1", "pair": [{}, {}], "self": "[circular]"}
    assert events() == [("thrown", None), ("loop", loop)]


def test_an_emit_waits_for_a_channel_but_not_for_ever(running, load, monkeypatch):
    page, _ = load()
    events = running[1].events
    with monkeypatch.context() as patch:
        patch.setattr(events._log, "_timeout", 0.02)
        with pytest.raises(AssertionError, match="no open WebSocket"):
            events.emit("saved")
    page.evaluate("""() => void setTimeout(() => {
      new WebSocket(`ws://${location.host}/ws/`).onmessage = ({ data }) => (window.got = data);
    }, 100)""")
    events.emit("saved")
    assert page.evaluate("got") == '{"type": "saved"}'


def test_an_emit_follows_socket_ios_upgrade_and_keeps_its_namespace_over_a_ping(running, load):
    page, _ = load()
    page.evaluate("""async () => {
      const socket = new WebSocket(`ws://${location.host}/ws/?EIO=4&sid=a`);  // It echoes.
      const next = () => new Promise((resolve) => (socket.onmessage = resolve));
      await new Promise((resolve) => (socket.onopen = resolve));
      for (const packet of ["40/chat,{}", "2"]) await (socket.send(packet), next());
      setTimeout(() => {
        socket.onmessage = ({ data, isTrusted }) => isTrusted || (window.got = data);
        socket.send("5");
      }, 100);
    }""")
    running[1].events.emit("said")
    assert page.evaluate("got") == '42/chat,["said"]'
