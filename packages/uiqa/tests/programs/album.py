"""An app that runs the Python in its arguments as it starts, and that of each POST when it comes.

The code has `home`, `db`, `memory`, `rows()` and `hooks`, the arguments for a control endpoint.
"""

import json
import os
import sqlite3
import sys
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, make_server

home = Path(os.environ["UIQA_HOME"])
file = os.environ.get("DATABASE", home / "album.db")
db = sqlite3.connect(file, isolation_level=None, check_same_thread=False)
db.execute("CREATE TABLE IF NOT EXISTS photos (name)")
memory, hooks = [], {}


def rows():
    return [name for (name,) in db.execute("SELECT name FROM photos")]


def serve(environ, start_response):
    exec(environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)), globals())
    if environ["PATH_INFO"] == "/remember":
        memory.append("asked")
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [json.dumps({"pid": os.getpid(), "memory": memory, "rows": rows()}).encode()]


for code in sys.argv[1:]:
    exec(code)
if hooks:
    from uiqa import Control

    serve = Control(**hooks).wsgi(serve)
WSGIRequestHandler.log_message = lambda *_: None
make_server("127.0.0.1", int(os.environ["PORT"]), serve).serve_forever()
