"""Serves board.html, notes under /api/, an event stream, and a sign-in that sets a cookie."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event

streams = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path == "/stream":
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            self.wfile.write(b": open\n\n")
            return streams.append(self.wfile) or Event().wait()
        if path == "/api/ring":
            streams[-1].write(b"data: ring\n\n")
        headers = {"Content-Type": "text/html; charset=utf-8"}
        body = Path(__file__).with_suffix(".html").read_text()
        if path.startswith("/api/"):
            headers, body = {"Content-Type": "application/json"}, json.dumps(f"real {path}")
        elif path == "/sign-in":
            headers["Set-Cookie"] = f"user={query}; Path=/"
        elif path == "/report":
            headers, body = {"Content-Disposition": "attachment; filename=report.txt"}, "sums"
        self.send_response(200)
        for name, value in {**headers, "Content-Length": len(body.encode())}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
