"""How every HTTP client that a layer hands out is set up."""

import ssl
from typing import Any


def client_options(url: str) -> dict[str, Any]:
    import httpx2  # Slow to import, and production has no use for it.

    return {
        "base_url": url,
        "timeout": 30.0,
        "trust_env": False,
        # Loading certificates is most of a client's cost, and these servers have no TLS.
        "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        # With no idle connection, none can leak, outlive an outage or belong to a dead loop.
        "limits": httpx2.Limits(max_connections=None, max_keepalive_connections=0),
    }
