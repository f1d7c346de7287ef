"""A list of notes in PostgreSQL. It keeps one connection open, as a pool would."""

import html
import os
import sys
from collections.abc import Iterator
from socketserver import ThreadingMixIn
from typing import Any
from urllib.parse import parse_qs
from wsgiref.simple_server import WSGIServer, make_server

import psycopg

PAGE = """<!doctype html><title>Notes</title><ul>{}</ul>
<form method="post"><input name="text" aria-label="Note"> <button>Add</button></form>"""

db = psycopg.connect(os.environ["DATABASE_URL"], autocommit=True)
db.execute("CREATE TABLE IF NOT EXISTS notes (id serial PRIMARY KEY, text text NOT NULL)")


def app(request: dict[str, Any], respond: Any) -> Iterator[bytes]:
    if request["REQUEST_METHOD"] == "POST":
        form = parse_qs(request["wsgi.input"].read(int(request["CONTENT_LENGTH"])).decode())
        db.execute("INSERT INTO notes (text) VALUES (%s)", form.get("text", [""]))
        respond("303 See Other", [("Location", "/")])
    else:
        notes = db.execute("SELECT text FROM notes ORDER BY id")
        respond("200 OK", [("Content-Type", "text/html; charset=utf-8")])
        yield PAGE.format("".join(f"<li>{html.escape(text)}" for (text,) in notes)).encode()


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


make_server("127.0.0.1", int(sys.argv[1]), app, Server).serve_forever()
