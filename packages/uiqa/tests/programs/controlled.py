"""controlled.py asgi|wsgi mounted|wrapping: an app whose pages list its control hooks' calls."""

import os
import sqlite3
import sys
from pathlib import Path

from uiqa import Control

interface, manner = sys.argv[1:]
port, database = int(os.environ["PORT"]), Path(os.environ["UIQA_HOME"], "app.db")
db = sqlite3.connect(database, isolation_level=None, check_same_thread=False)
db.execute("CREATE TABLE IF NOT EXISTS songs (title)")
calls = []


def note(when):
    calls.append([when, db.execute("SELECT count(*) FROM songs").fetchone()[0]])


async def note_later():
    note("after")


def emit(name, payload):
    if name == "bad":
        raise LookupError("no such event")
    calls.append([name, payload])


control = Control(
    database=database,
    before_restore=lambda: note("before"),
    after_restore=note_later if interface == "asgi" else lambda: note("after"),
    emit=emit,
)

if interface == "asgi":
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Mount, Route

    routes = [Mount("/__test", control.asgi())] if manner == "mounted" else []
    app = Starlette(routes=[*routes, Route("/{path:path}", lambda _: JSONResponse(calls))])
    uvicorn.run(app if routes else control.asgi(app), port=port)
else:
    from flask import Flask
    from werkzeug.middleware.dispatcher import DispatcherMiddleware

    app = Flask(__name__)
    for rule in ("/", "/<path:path>"):
        app.add_url_rule(rule, rule, lambda path="": calls)
    if manner == "mounted":
        app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/__test": control.wsgi()})
    else:
        app.wsgi_app = control.wsgi(app.wsgi_app)
    app.run(port=port)
