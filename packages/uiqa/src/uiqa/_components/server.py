"""Serving a folder of modules on loopback."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from socket import create_connection, create_server, socket
from typing import Any
from urllib.parse import quote, unquote, urlsplit

# More than the six connections that a browser opens to a host, some of which it leaves idle. They
# all start at once, since a thread that starts during a test looks like that test's leak.
_WORKERS = 8


class _Files(SimpleHTTPRequestHandler):
    timeout = 10
    extensions_map = {".js": "text/javascript", ".mjs": "text/javascript"}  # noqa: RUF012

    def __init__(self, *args: Any, folder: Path, base: str) -> None:
        self._base = base
        super().__init__(*args, directory=folder)

    def send_head(self) -> Any:
        path = unquote(urlsplit(self.path).path)
        self.path = quote("/" + path.removeprefix(self._base))
        # Another name for this address would be some web site's, which has no business here.
        is_ours = self.headers["Host"] == "{}:{}".format(*self.connection.getsockname())
        is_public = path.startswith(self._base) and "/." not in self.path
        if is_ours and is_public and Path(self.translate_path(self.path)).is_file():
            return super().send_head()
        return self.send_error(HTTPStatus.NOT_FOUND)

    def end_headers(self) -> None:
        # Each frame loads the modules again. The cache ends with the browser's context.
        self.send_header("Cache-Control", "max-age=86400")
        super().end_headers()

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving(folder: Path, base: str) -> Iterator[str]:
    """Give the origin at whose path `base` the folder is."""
    answer = partial(_Files, folder=folder, base=base)
    is_over = threading.Event()

    def work(listener: socket) -> None:
        while not is_over.is_set():
            with suppress(OSError, ValueError):  # A dropped or garbled request.
                connection, peer = listener.accept()
                with connection:
                    answer(connection, peer, None)

    with create_server(("127.0.0.1", 0)) as listener:
        workers = [
            threading.Thread(target=work, args=[listener], name="uiqa-modules", daemon=True)
            for _ in range(_WORKERS)
        ]
        for worker in workers:
            worker.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            is_over.set()
            for _ in workers:  # Only on Linux would shutting the listener down wake them.
                create_connection(listener.getsockname()).close()
            for worker in workers:
                worker.join()
