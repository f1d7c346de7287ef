"""One request to the app: through no proxy, and following no redirect."""

import http.client
import ssl
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import quote, urlsplit


def request(
    url: str, timeout: float, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, bytes]:
    """Return the status, and the content unless it is a stream. Any failure is an OSError."""
    parts = urlsplit(url)
    target = quote(parts._replace(scheme="", netloc="", fragment="").geturl() or "/", "/?&=%:+@,")
    try:
        if parts.scheme == "https":
            # A development server's certificate is its own.
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                parts.netloc, timeout=timeout, context=context
            )
        else:
            connection = http.client.HTTPConnection(parts.netloc, timeout=timeout)
        with closing(connection):
            connection.request("GET" if body is None else "POST", target, body, headers or {})
            with connection.getresponse() as response:
                stream = "event-stream" in response.getheader("Content-Type", "")
                return response.status, b"" if stream else response.read()
    except http.client.HTTPException as error:
        raise OSError(f"not an HTTP answer ({error!r})") from None
