"""An app that keeps its SQLite database open, in WAL mode, with a full-text index."""

import os
import signal
import sqlite3
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event

home = Path(os.environ["UIQA_HOME"])
db = sqlite3.connect(home / "ledger.db", isolation_level=None, check_same_thread=False)
db.execute("PRAGMA journal_mode = WAL")
db.execute("CREATE VIRTUAL TABLE IF NOT EXISTS entries USING fts5(text)")

PAGE = """<!doctype html><title>Ledger</title><h1>%d entries</h1>
<button onclick="add()">Add</button>
<script>
const atLoad = [localStorage.getItem("last"), sessionStorage.getItem("last"), document.cookie];
async function add() {
  const count = await (await fetch("/add")).text();
  localStorage.last = sessionStorage.last = count;
  document.cookie = `last=${count}`;
  document.querySelector("h1").textContent = `${count} entries`;
  const stream = new EventSource("/stream");
  stream.addEventListener("added", () => stream.close());
}
</script>"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/add":
            db.execute("INSERT INTO entries VALUES ('rent paid')")
        [[count]] = db.execute("SELECT count(*) FROM entries WHERE entries MATCH 'rent'")
        self.send_response(200)
        stream = self.path == "/stream"
        self.send_header("Content-Type", "text/event-stream" if stream else "text/html")
        self.end_headers()
        if stream:
            self.wfile.write(b'event: added\ndata: {"count": %d}\n\n' % count)
            Event().wait()
        self.wfile.write((str(count) if self.path in ("/add", "/count") else PAGE % count).encode())


def leave(*_):
    if not (home / "stubborn").exists():
        (home / "farewell").touch()
        os._exit(0)


signal.signal(signal.SIGTERM, leave)
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
