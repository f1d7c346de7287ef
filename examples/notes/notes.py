"""A list of notes in PostgreSQL or MySQL. It keeps one connection open, as a pool would."""

import html
import os
import sys
import threading
from collections.abc import Iterator
from socketserver import ThreadingMixIn
from typing import Any
from urllib.parse import parse_qs, urlsplit
from wsgiref.simple_server import WSGIServer, make_server

import psycopg
import pymysql

PAGE = """<!doctype html><title>Notes</title><ul>{}</ul>
<form method="post"><input name="text" aria-label="Note"> <button>Add</button></form>"""

db: Any
if (url := urlsplit(os.environ["DATABASE_URL"])).scheme == "mysql":
    login: Any = {"user": url.username, "password": url.password, "database": url.path[1:]}
    db = pymysql.connect(host=url.hostname, port=url.port or 3306, autocommit=True, **login)
else:
    db = psycopg.connect(url.geturl(), autocommit=True)
in_use = threading.Lock()


def execute(statement: str, *values: str) -> list[Any]:
    with in_use, db.cursor() as cursor:
        cursor.execute(statement, values or None)
        return list(cursor.fetchall()) if cursor.description else []


execute("CREATE TABLE IF NOT EXISTS notes (id serial PRIMARY KEY, text text NOT NULL)")


def app(request: dict[str, Any], respond: Any) -> Iterator[bytes]:
    if request["REQUEST_METHOD"] == "POST":
        form = parse_qs(request["wsgi.input"].read(int(request["CONTENT_LENGTH"])).decode())
        execute("INSERT INTO notes (text) VALUES (%s)", form.get("text", [""])[0])
        respond("303 See Other", [("Location", "/")])
    else:
        notes = execute("SELECT text FROM notes ORDER BY id")
        respond("200 OK", [("Content-Type", "text/html; charset=utf-8")])
        yield PAGE.format("".join(f"<li>{html.escape(text)}" for (text,) in notes)).encode()


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


make_server("127.0.0.1", int(sys.argv[1]), app, Server).serve_forever()
