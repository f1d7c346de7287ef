"""A server that misbehaves to order: puppet.py PORT [TRAIT...]. It notes its stop in $DIARY."""

import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

port, *traits = sys.argv[1:]


def note(what):
    with Path(os.environ.get("DIARY", os.devnull)).open("a") as diary:
        print(what, os.environ.get("ROLE", "app"), file=diary)


def leave(*_):
    note("stop")
    os._exit(0)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.path == "/missing" else 200)
        self.end_headers()
        facts = {"argv": sys.argv[1:], "cwd": str(Path.cwd()), "env": dict(os.environ)}
        self.wfile.write(json.dumps(facts).encode() if self.path == "/facts" else b"<h1>Hi</h1>")


signal.signal(signal.SIGTERM, signal.SIG_IGN if "stubborn" in traits else leave)
if "strays" in traits and os.fork() == 0:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.setsid()
    if os.fork() == 0 and os.fork():  # A session's leader, a zombie, and an orphan.
        os._exit(0)
    signal.pause()
print("warming up")
if "die" in traits:
    sys.exit("no such table: songs")
if "hang" in traits:
    signal.pause()
note("start")
server = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
print("listening")
server.serve_forever()
