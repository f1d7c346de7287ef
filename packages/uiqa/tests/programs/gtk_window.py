"""A WebKitGTK app with a D-Bus name and a bridge of its own. Debian's Python runs it."""

import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import gi

gi.require_versions({"Gtk": "3.0", "WebKit2": "4.1"})
from gi.repository import Gtk, WebKit2  # noqa: E402

PAGE = Path(__file__).with_name("window.html")


def show(app):
    view = WebKit2.WebView()
    messages = view.get_user_content_manager()
    messages.register_script_message_handler("ping")
    messages.connect(
        "script-message-received::ping",
        lambda *_: view.evaluate_javascript("onBackend('pong', {n: 1})", -1),
    )
    messages.register_script_message_handler("about")
    messages.connect("script-message-received::about", lambda *_: Gtk.Dialog(title="About").show())
    if sys.argv[1:] == ["string"]:
        view.load_html(PAGE.read_text())
    elif "".join(sys.argv[1:]).isdecimal():  # A port, on which to serve the page too.
        files = partial(SimpleHTTPRequestHandler, directory=PAGE.parent)
        server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), files)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        view.load_uri(f"http://127.0.0.1:{server.server_port}/{PAGE.name}")
    else:
        view.load_uri("".join(sys.argv[1:]) or PAGE.as_uri())
    # The page is at neither edge of the window, so its place on the screen has to be found out.
    box = Gtk.Box(orientation=Gtk.Orientation.VERTICAL, margin=20)
    box.pack_start(view, True, True, 0)
    box.pack_start(Gtk.Label(label="A native status bar"), False, False, 30)
    window = Gtk.ApplicationWindow(application=app, default_width=900, default_height=700)
    window.add(box)
    window.show_all()


application = Gtk.Application(application_id="test.uiqa.Window")
application.connect("activate", show)
application.run()
