"""The certificates for TLS to a proxy and from it. They are made when they are first needed."""

import ssl
import threading
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import trustme


class Certificates:
    def __init__(
        self,
        *hosts: str,
        served: ssl.SSLContext | None = None,
        trusted: ssl.SSLContext | None = None,
    ) -> None:
        self._hosts = dict.fromkeys(("localhost", "127.0.0.1", "::1", *hosts))
        self._served = served
        self._trusted = trusted
        self._authority: trustme.CA | None = None
        self._lock = threading.Lock()

    def authority(self) -> "trustme.CA":
        import trustme  # It takes longer to import than all of socksharness.

        with self._lock:
            self._authority = self._authority or trustme.CA()
            return self._authority

    def served(self) -> ssl.SSLContext:
        """For clients that speak TLS to the proxy."""
        if self._served is None:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.authority().issue_cert(*self._hosts).configure_cert(context)
            context.set_alpn_protocols(["http/1.1"])
            self._served = context
        return self._served

    def trusted(self) -> ssl.SSLContext:
        """For TLS that the proxy itself opens."""
        if self._trusted is None:
            context = ssl.create_default_context()
            self.authority().configure_trust(context)
            self._trusted = context
        return self._trusted
