"""A spec waits for what had ended when the shell took its next step, and for nothing else."""

import json
import math
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import uiqa
from uiqa._promote import spec
from uiqa._promote.journal import Step
from uiqa._promote.pacing import Need

APP = """
import os, time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

class Slow(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/slow"):
            time.sleep(float(self.path.partition("?")[2]))
            self.path = "/"
        super().do_GET()

ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Slow).serve_forever()
"""
PAGE = """<button id=save onclick="fetch('/slow?0.9').then(() => note('saved'))">Save</button>
<input id=draft oninput="clearTimeout(this.t); this.t = setTimeout(note, 400, 'drafted')">
<button id=start onclick="job = new AbortController(); fetch('/slow?15', job).then(
  () => note('finished'), () => note('cancelled'))">Start</button>
<button id=cancel onclick="job.abort()">Cancel</button>
<div id=editor contenteditable onkeydown="key(event)">Text</div>
<form onsubmit="event.preventDefault(); note('sent')"><input id=title><button>Send</button></form>
<a href="/?next">Next</a><p id=notes></p><div id=veil></div>
<script>
  notes.textContent = sessionStorage.notes ?? "";
  const note = (word) => (sessionStorage.notes = `${sessionStorage.notes ?? ""} ${word}`);
  let [selected, seen] = [false, ""];
  const autosave = () => setTimeout(note, 300, "autosaved");
  setInterval(() => seen !== (seen = title.value) && setTimeout(autosave, 330), 250);
  function key({ key }) {
    if (key === "F2") requestAnimationFrame(() => setTimeout(() => (selected = true), 40));
    if (key === "F4") note(selected ? "bold" : "missed");
  }
</script>"""


def test_a_spec_keeps_the_pace_of_the_shell(project, until):
    def think_until(word):
        until(lambda: word in project.run("eval", "sessionStorage.notes").stdout)

    project.write("app.py", APP)
    project.write("index.html", PAGE)
    project.write("uiqa.toml", 'app.command = "python app.py"\nbrowser.timeout = 20')
    project.run("up")
    project.run("click", "#save")
    think_until("saved")
    project.run("batch", "click text=Next", "fill #draft a")
    think_until("drafted")
    steps = ["click text=Next", "press #editor F2", "press F4", "click #start", "click #cancel"]
    project.run("batch", *steps, "fill #title a", "click text=Send", "click text=Next")
    project.run("expect", "#notes", "--text", "saved drafted bold cancelled autosaved sent")
    thoughts = [n for n, code in enumerate(project.json("steps")["steps"], 1) if "evaluate" in code]
    project.run("steps", *(f"--drop={number}" for number in thoughts))
    code = project.json("promote", "test_pace.py")["code"]
    assert not re.search("sleep|wait_for_timeout|evaluate", code)


def test_a_shared_workers_script_is_not_waited_for(config):
    (config.parent / "worker.js").write_text("onconnect = ({ports}) => ports[0].postMessage(1)")
    with uiqa.start(config=config) as app:
        traffic = app._instance.tabs.traffic
        app.page.evaluate("new Promise((r) => (new SharedWorker('worker.js').port.onmessage = r))")
        before = traffic.count
        app.page.add_script_tag(url="/worker.js?plain")
        app.settle()
        assert traffic.count == before + 1
        assert [trip for trip in traffic.pending if not trip.is_answered] == []


def lines(*steps):
    code = spec.render(steps, Path("test_x.py"), {}, {}, 5)
    return [line.strip().removeprefix("uiqa_app.") for line in code.splitlines()[1:]]


def act(name, requests=5, timers=0, running=math.inf):
    return Step(name, Need(requests, timers, running), paced=True)


def test_a_wait_is_made_shorter_before_an_action_and_longer_only_after_it():
    assert lines(act("start"), act("cancel", requests=0.5), act("leave"), act("last")) == [
        *["pace()", "pace(requests=0.5)", "start", "cancel"],
        *["pace()", "leave", "last"],
    ]


def test_a_wait_for_timers_stays_until_the_shell_has_gone_on_without_one():
    steps = act("a"), act("b", timers=0.4), act("c"), act("d", running=0.3)
    assert lines(*steps) == ["pace()", "a", "pace(timers=0.4)", "b", "pace()", "c", "d"]


def test_a_step_that_playwright_does_not_count_as_an_action_is_followed_by_a_wait():
    assert lines(Step("script", Need(5)), act("a")) == ["pace()", "script", "pace()", "a"]


@pytest.fixture
def config(tmp_path):
    (tmp_path / "index.html").write_text(PAGE)
    serve = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"]
    file = tmp_path / "uiqa.toml"
    file.write_text(f"app.command = {json.dumps(serve)}\nbrowser.timeout = 1.5")
    return file


def test_the_configs_timeout_holds_for_playwrights_expect_unless_the_user_has_set_one(config):
    with uiqa.start(config=config) as app:
        with pytest.raises(AssertionError, match="1500ms"):
            expect(app.page.locator("#absent")).to_be_visible()
        app.pace()
        app.page.evaluate("veil.style = 'position:fixed;inset:0'")
        with pytest.raises(AssertionError, match=r"covered by .*veil"):
            app.page.locator("#draft").fill("a")
    expect.set_options(timeout=70)
    try:
        with uiqa.start(config=config) as app, pytest.raises(AssertionError, match="70ms"):
            expect(app.page.locator("#absent")).to_be_visible()
    finally:
        expect.set_options(timeout=None)
