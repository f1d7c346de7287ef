"""A program that runs a stock Firefox, and relays Playwright's WebDriver BiDi connection to it.

Since 1.65, Playwright sends `emulation.setMediaFeaturesOverride` for each new context, even when it
has nothing to override. Firefox ESR 153 lacks that command, so no context would open. The relay
turns that empty request into one that also changes nothing, and that every Firefox answers. A
request for a real override goes through, and fails where Firefox cannot grant it.

Playwright connects to the address that the browser prints, so the relay prints its own instead.
That needs no change in the driver, and so works with a Playwright that somebody else has started.
"""

import contextlib
import json
import os
import re
import select
import socket
import subprocess
import sys
import threading

from wsproto import ConnectionType, events
from wsproto.utilities import ProtocolError

from uiqa._engines.playwright_internals.peer import Peer

_LISTENING = re.compile(rb"(?<=WebDriver BiDi listening on ws://)(\S+):(\d+)")
_OVERRIDE = "emulation.setMediaFeaturesOverride"


def for_firefox(message: str) -> str:
    """What Firefox is sent, for a message from Playwright."""
    if _OVERRIDE in message and (command := json.loads(message))["method"] == _OVERRIDE:
        parameters = command["params"]
        # For a page, as opposed to a new context, an empty request may undo an earlier one.
        if "userContexts" in parameters and not parameters["features"]:
            return json.dumps({"id": command["id"], "method": "session.status", "params": {}})
    return message


def _relay(playwright: Peer, firefox: Peer, address: str) -> None:
    while True:
        ready, _, _ = select.select([playwright.socket, firefox.socket], [], [])
        for event in playwright.receive() if playwright.socket in ready else ():
            if isinstance(event, events.Request):
                # Firefox requires its own address as the host, and refuses a web page's Origin.
                origin = [each for each in event.extra_headers if each[0] == b"origin"]
                firefox.send(events.Request(address, event.target, extra_headers=origin))
            elif isinstance(event, events.TextMessage):
                firefox.send_text(for_firefox(event.data))
        for event in firefox.receive() if firefox.socket in ready else ():
            if isinstance(event, events.AcceptConnection):
                playwright.send(events.AcceptConnection())
            elif isinstance(event, events.TextMessage):
                playwright.send_text(event.data)


def _serve(listener: socket.socket, host: str, port: int, firefox: subprocess.Popen[bytes]) -> None:
    """Relay one connection. When that ends, nothing can drive this Firefox, so it ends too."""
    with contextlib.ExitStack() as stack, contextlib.suppress(OSError, ProtocolError):
        stack.callback(firefox.terminate)
        with listener:
            inward = stack.enter_context(listener.accept()[0])
        outward = stack.enter_context(socket.create_connection((host.strip("[]"), port)))
        peers = Peer(inward, ConnectionType.SERVER), Peer(outward, ConnectionType.CLIENT)
        _relay(*peers, f"{host}:{port}")


def main(command: list[str]) -> int:
    with subprocess.Popen(command, stderr=subprocess.PIPE) as firefox:
        for line in firefox.stderr or ():
            if found := _LISTENING.search(line):
                listener = socket.create_server(("127.0.0.1", 0))
                arguments = listener, found[1].decode(), int(found[2]), firefox
                threading.Thread(target=_serve, args=arguments, daemon=True).start()
                line = _LISTENING.sub(b"127.0.0.1:%d" % listener.getsockname()[1], line)
            with contextlib.suppress(BrokenPipeError):  # The driver has died.
                os.write(2, line)
    return firefox.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
