"""A test of mount, emit and expect, run by pytest: uiqa_components beside pytest-playwright's page.

The peer gets the same modules from a loopback server, and the least fake that can emit an event.
A test's time is its setup, call and teardown.
"""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import missed, report

CHROMIUM = shutil.which("chromium") or sys.exit("The benchmark needs chromium on PATH.")
ROUNDS, TESTS = 3, {"peer": 8, "fresh": 25, "kept": 60}
CONFIG = f"""
[browser]
executable = "{CHROMIUM}"
loopback_only = true
[components]
folder = "web"
"""
FILES = {
    "fresh.toml": CONFIG,
    "kept.toml": CONFIG + "keep_frame = true",
    "pytest.ini": "",
    "web/index.html": "<!doctype html><body>",
    "web/api.js": """
export function follow(type, show) {
  const source = new EventSource("/events");
  source.addEventListener(type, ({ data }) => show(JSON.parse(data)));
  return () => source.close();
}""",
    "web/status.js": """
import { follow } from "./api.js";
customElements.define("scan-status", class extends HTMLElement {
  connectedCallback() {
    this.stop = follow("scanned", ({ added }) => (this.textContent = `${added} added`));
  }
  disconnectedCallback() { this.stop(); }
});""",
    "conftest.py": f"""
import collections, json, pathlib, pytest
from uiqa._components.server import serving

times = collections.Counter()

def pytest_runtest_logreport(report):
    times[report.nodeid] += report.duration

def pytest_sessionfinish():
    pathlib.Path("times.json").write_text(json.dumps(times))

@pytest.fixture(scope="session")
def browser_type_launch_args():
    return {{"executable_path": {CHROMIUM!r}, "args": [
        "--disable-background-networking", "--disable-gpu-compositing", "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]}}

@pytest.fixture(scope="session")
def origin():
    with serving(pathlib.Path("web"), "/") as origin:
        yield origin
""",
    "test_sides.py": f"""
import pytest
from playwright.sync_api import expect

MOUNT = '''async () => {{
  window.EventSource = class extends EventTarget {{
    constructor() {{ super(); window.source = this; }}
  }};
  await import("/status.js");
  document.body.append(document.createElement("scan-status"));
}}'''
EMIT = "n => source.dispatchEvent(new MessageEvent('scanned', {{data: JSON.stringify(n)}}))"

@pytest.mark.parametrize("n", range({TESTS["peer"]}))
def test_peer(origin, page, n):
    page.goto(origin + "/index.html")
    page.evaluate(MOUNT)
    page.evaluate(EMIT, {{"added": n}})
    expect(page.locator("scan-status")).to_have_text(f"{{n}} added")

def ours(components, n):
    status = components.mount("status.js", "scan-status")
    components.emit("scanned", {{"added": n}})
    expect(status).to_have_text(f"{{n}} added")

@pytest.mark.uiqa(config="fresh.toml")
@pytest.mark.parametrize("n", range({TESTS["fresh"]}))
def test_fresh(uiqa_components, n):
    ours(uiqa_components, n)

@pytest.mark.uiqa(config="kept.toml")
@pytest.mark.parametrize("n", range({TESTS["kept"]}))
def test_kept(uiqa_components, n):
    ours(uiqa_components, n)
""",
}

samples = {side: [] for side in TESTS}
with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    Path("web").mkdir()
    for name, text in FILES.items():
        Path(name).write_text(text)
    for _ in range(ROUNDS):  # The sides take turns, so that a busy host slows them alike.
        done = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        times = json.loads(Path("times.json").read_text())
        for side, found in samples.items():  # The first of each starts a browser.
            found += [time for test, time in times.items() if f"test_{side}" in test][1:]

peer, fresh, kept = map(statistics.median, samples.values())
report("a component test", fresh, "pytest-playwright", peer, at_least=4)
report("a component test, frame kept", kept, "pytest-playwright", peer, at_least=20)
sys.exit(bool(missed))
