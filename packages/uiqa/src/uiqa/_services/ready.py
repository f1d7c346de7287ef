"""Whether a service that is starting has become ready."""

import re
import socket
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from uiqa._common.warden.child import Job
from uiqa._errors import UiqaError
from uiqa._services import http, logs
from uiqa._services.process import Process, check, run

# A server that accepts may still take this long over its first page, as it compiles it.
_PATIENCE = 15
_NOT_YET = (502, 503, 504)


def answers(url: str, path: str | None, seconds: float) -> str | None:
    """Return what is still missing, or None. Without a path, even an error page is an answer."""
    url = urljoin(url, path or "")
    try:
        status, _ = http.request(url, min(seconds, _PATIENCE))
    except OSError as error:
        return f"GET {url}: {error.strerror or error}"
    if status in _NOT_YET or (path and status >= 400):
        return f"GET {url} answers {status}"
    return None


def accepts(url: str) -> str | None:
    address = urlsplit(url)
    try:
        socket.create_connection((address.hostname, address.port or 80), timeout=1).close()
    except OSError as error:
        return f"{address.netloc}: {error.strerror or error}"
    return None


def has_logged(process: Process, pattern: str) -> str | None:
    text, _ = logs.read(process.log, process.log_start)
    return None if re.search(pattern, text, re.M) else f"its log does not match {pattern!r}"


def succeeds(key: str, job: Job, process: Process, seconds: float) -> str | None:
    check(key, job)
    try:
        done = run(key, job, process.log.with_suffix(".ready"), seconds)
    except UiqaError as error:  # The service's time is up, and its caller says so.
        return str(error).strip()
    if done.returncode:
        return f"{key} exits with status {done.returncode}: {done.stdout.strip()[-300:]}"
    return None


class Inspector(NamedTuple):
    """The debugger of one kind of web view. Each function takes the port that it listens on."""

    variables: Callable[[int], dict[str, str]]
    """What the app needs in its environment."""
    pages: Callable[[int], list[str]]
    """The paths or ids of the app's pages. An OSError means that it is not listening."""
    hint: str
    """What a user can try if no page appears."""

    def why_no_page(self, port: int) -> str | None:
        try:
            if self.pages(port):
                return None
            problem = "it lists no page"
        except (OSError, ValueError) as error:
            problem = str(error)
        return f"its window's inspector, on port {port}: {problem}. {self.hint}"
