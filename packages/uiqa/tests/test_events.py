import json
import subprocess

import pytest

from uiqa._services.http import request

CONFIG = """
[app]
ready = { page = "api.ping()" }
[events]
name_fields = ["kind", "type"]
bridge = "runtime.notify"
ignore = ["/noise"]
limit = 200
"""
PAGE = """<button onclick="socket.send(JSON.stringify({kind: 'clicked', job: {id: 7}}))">Go</button>
<script>
const got = [];
const connect = (path, ...protocols) => new Promise((resolve) => {
  const socket = new WebSocket(`ws://${location.host}${path}`, protocols);
  socket.onopen = () => resolve(socket);
  socket.onmessage = ({ data }) => got.push(data);
});
const next = (socket) => new Promise((r) => socket.addEventListener("message", r, { once: true }));
const ask = (socket, text) => (socket.send(text), next(socket).then(({ data }) => data));
const push = (body) => fetch("/push", { method: "POST", body }).then(() => {});
connect("/ws/app").then((opened) => (window.socket = opened));
window.api = {
  ping: async () => (await ask(socket, "ping")) === "ping",
  add: async (a, b) => a + b,
  hang: () => new Promise(() => {}),
};
</script>"""
POLLING = """async () => {
  const base = "/socket.io/?EIO=4&transport=polling";
  const url = `${base}&sid=${JSON.parse((await (await fetch(base)).text()).slice(1)).sid}`;
  const send = (body) => fetch(url, { method: "POST", body });
  await send("40");
  await (await fetch(url)).text();
  await send('42["echo","by.fetch",1]');
  await (await fetch(url)).text();
  await send('42["echo","by.xhr",2]');
  const request = new XMLHttpRequest();
  request.open("GET", url);
  await new Promise((resolve) => { request.onload = resolve; request.send(); });
}"""


@pytest.fixture(scope="module")
def running(new_project):
    with new_project() as project:
        project.write("index.html", PAGE)
        project.write("uiqa.toml", CONFIG)
        project.run("up", "--", "python", project.programs / "stage.py")
        yield project


@pytest.fixture
def app(running):
    running.run("reload")
    return running


def script(app, body):
    return app.json("eval", f"async () => {{ {body} }}")["value"]


def awaited(app, *words):
    event = app.json("wait-event", *words)["event"]
    return event["source"], event["payload"]


def missed(app, *words):
    return app.run("wait-event", *words, "--timeout", "0.1", status=1).stderr


def test_the_page_is_ready_only_after_its_round_trip(app):
    assert script(app, "return got") == ["ping"]


def test_a_wait_sees_an_event_that_came_before_it_but_not_before_the_action(app):
    app.run("click", "button")
    assert awaited(app, "click*") == ("websocket", {"kind": "clicked", "job": {"id": 7}})
    app.run("hover", "button")
    assert "clicked did come before that action" in missed(app, "clicked")


def test_a_match_picks_by_payload_and_a_timeout_lists_what_came(app):
    app.run("click", "button")
    awaited(app, "clicked", "--match", "job.id=7", "--match", "kind=clicked")
    awaited(app, "clicked", "--match", '{"job": {}}')
    assert '"job": {"id": 7}' in missed(app, "clicked", "--match", "job.id=8")
    assert "only 1 of 2" in missed(app, "clicked", "--count", "2")
    app.run("wait-event", "clicked", "--match", "{job", status=2)


def test_a_wait_in_the_background_lets_the_click_through(app):
    words = ["uiqa", "wait-event", "clicked", "--timeout", "30"]
    with subprocess.Popen(words, cwd=app.folder, stdout=subprocess.PIPE, text=True) as waiting:
        app.run("snapshot", timeout=20)
        app.run("click", "button", timeout=20)
        assert waiting.communicate()[0].startswith("ok: clicked")


def test_messages_without_a_name_are_called_message(app):
    script(app, "await ask(socket, 'binary'); await ask(socket, 'x'.repeat(2 ** 21))")
    assert awaited(app, "message")[1] == {"bytes": 3}
    assert awaited(app, "message", "--count", "2")[1]["bytes"] > 2**20


def test_hot_reload_and_ignored_sockets_are_left_out(app):
    script(
        app,
        """for (const to of [["/ws/", "vite-hmr"], ["/ws/_next/webpack-hmr"], ["/ws/noise"]])
             await ask(await connect(...to), '{"type":"update"}');
           await ask(await connect("/ws/"), '{"type":"hot"}');""",
    )
    assert "None came" in missed(app, "*")


def test_the_log_is_bounded_under_a_flood_and_outlives_a_reload(app):
    script(app, "for (let n = 1; n <= 3000; n++) socket.send(JSON.stringify({type: 'tick', n}))")
    awaited(app, "tick", "--match", "n=3000", "--timeout", "30")
    app.run("reload")
    answer = app.json("events", "tick", "--limit", "2")
    assert [event["payload"]["n"] for event in answer["events"]] == [2999, 3000]
    assert 150 < answer["omitted"] < 200


def test_emit_on_a_websocket_names_the_event_as_the_server_does(app):
    script(app, """await ask(socket, '{"type":"a"}')""")
    app.run("emit", "saved", '{"id": 1}')
    assert app.json("wait-event", "saved")["event"]["injected"]
    assert json.loads(script(app, "return got.at(-1)")) == {"id": 1, "type": "saved"}


def test_emit_asks_which_channel_if_there_are_several(app):
    script(app, "await connect('/ws/second')")
    assert "/ws/second" in app.run("emit", "novel", status=2).stderr
    app.run("emit", "novel", "--via", "second")


def test_with_no_open_channel_a_wait_says_so(app):
    app.run("eval", "socket.close()")
    assert "no open WebSocket" in missed(app, "saved")


def test_listing_some_events_leaves_the_others_to_be_told(app, until):
    script(app, "await new Promise((r) => (new EventSource('/stream').onopen = r))")
    # From outside, or the step that caused the event could be the one to tell of it.
    request(f"{app.json('status')['url']}/push", 10, b'data: {"kind":"late"}\n\n')
    until(lambda: "event: late" in app.run("events", "other").stderr)


def test_socket_io_events_are_recorded_and_emitted(app):
    script(
        app,
        """const io = await connect("/socket.io/?EIO=4&transport=websocket");
           await next(io); await ask(io, "40"); await ask(io, '42["echo","chat",{"a":1}]');""",
    )
    assert awaited(app, "*") == ("socket.io", {"a": 1})
    app.run("emit", "chat", "2")
    assert script(app, "return got.at(-1)") == '42["chat", 2]'


def test_socket_io_events_are_recorded_while_it_polls(app):
    app.run("eval", POLLING)
    assert [awaited(app, name)[1] for name in ("by.fetch", "by.xhr")] == [1, 2]


def test_event_source_events_are_recorded_and_emitted(app):
    script(
        app,
        r"""const source = new EventSource("/stream");
            source.addEventListener("done", ({ data }) => got.push(data));
            await new Promise((resolve) => (source.onopen = resolve));
            await push('event: done\ndata: 31\n\ndata: {"kind":"plain"}\n\n');""",
    )
    assert [awaited(app, name) for name in ("done", "plain")] == [
        ("sse", 31),
        ("sse", {"kind": "plain"}),
    ]
    app.run("emit", "done", "32")
    assert script(app, "return got") == ["ping", "31", "32"]


def test_fetch_stream_events_are_recorded_and_emitted(app):
    script(app, r"window.all = (await fetch('/stream')).text(); await push('event:a\ndata:1\n\n')")
    assert awaited(app, "a") == ("sse", 1)
    app.run("emit", "b", "2", "--via", "sse")
    assert script(app, "await push(''); return all").endswith("data:1\n\nevent: b\ndata: 2\n\n")


def test_bridge_events_are_recorded_and_emitted(app):
    script(app, "window.runtime = {}; runtime.notify = (name, data) => got.push([name, data])")
    script(app, "runtime.notify('told', {id: 1})")
    assert awaited(app, "told") == ("bridge", {"id": 1})
    app.run("emit", "told", "2")
    assert script(app, "return got.at(-1)") == ["told", 2]


def test_call_awaits_a_function_within_a_limit(app):
    assert app.json("call", "api.add", "2", "3")["value"] == 5
    assert "did not answer" in app.run("call", "api.hang", "--timeout", "0.1", status=1).stderr
    assert "no function api.x.y" in app.run("call", "api.x.y", status=1).stderr
