"""Keeps notes in SQLite, signs a user in, and fails on request."""

import json
import os
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PAGE = """<!doctype html><title>Shop</title><link rel=icon href="data:,">
<script src=/app.js></script>
<button onclick="post('/notes', {text: 'oat milk'})">Add</button>
<button onclick="post('/crash', {})">Crash</button>
<form method=post action="/login?next=home&token=hush-query">
<input type=hidden name=csrfmiddlewaretoken value=hush-csrf><input name=user value=al>
<input type=password name=word aria-label=Word><button>Enter</button></form>"""
SCRIPT = """const post = (url, data) => fetch(url, {
  method: "POST", body: JSON.stringify(data),
  headers: {"Content-Type": "application/json", Authorization: "Bearer hush-bearer"},
}).then((answer) => answer.ok && answer.text());"""
ERROR = """<html><title>Oops</title><style>p {{color: red}}</style><nav>Home</nav><p>Menu
<h1>KeyError</h1><p>no <b>such</b> shelf<p>{}</html>"""


def execute(statement, *params):
    file = Path(os.environ["UIQA_HOME"], "shop.db")
    with closing(sqlite3.connect(file, timeout=0)) as database, database:
        return database.execute(statement, params).lastrowid


class Handler(BaseHTTPRequestHandler):
    def answer(self, status, kind, text, **headers):
        self.send_response(status)
        for name, value in {"Content_Type": kind, "Content_Length": len(text), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        if self.path == "/app.js":
            self.answer(200, "text/javascript", SCRIPT)
        elif self.path == "/long":
            self.answer(200, "text/plain", "x" * 100_000)
        else:
            self.answer(200, "text/html", PAGE)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/notes":
            number = execute("INSERT INTO notes (text) VALUES (?)", json.loads(body)["text"])
            print("stored", number, flush=True)
            self.answer(201, "application/json", json.dumps({"id": number, "api_key": "hush-key"}))
        elif self.path == "/crash":
            echo = self.headers["Authorization"].split()[1]
            self.answer(500, "text/html", ERROR.format(echo), Cache_Control="no-store")
        else:
            execute("INSERT INTO sessions VALUES ('hush-session', 'al')")
            print("signing in with", body.rpartition("&")[2], flush=True)
            cookie = "sid=hush-session; HttpOnly"
            self.answer(303, "text/plain", "", Location="/", Set_Cookie=cookie)

    def log_message(self, *_):
        pass


execute("CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, text)")
execute("CREATE TABLE IF NOT EXISTS sessions (id, user)")
execute("CREATE TABLE IF NOT EXISTS starts (text)")
execute("INSERT INTO starts VALUES ('one')")
ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
