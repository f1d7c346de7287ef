"""Finding a provider's endpoints (RFC 9728, RFC 8414, OpenID) and registering there (RFC 7591).

The MCP SDK does most of this, with the checks that MCP demands of what a server names.
"""

import functools
from collections.abc import Sequence
from typing import Any

import httpx2
from mcp.client import oauth as sdk
from mcp.client.auth.utils import build_oauth_authorization_server_metadata_discovery_urls as urls
from mcp.client.auth.utils import issuers_match

from devstack.agent._base.errors import AgentError
from devstack.agent._base.settings import is_local, is_secure

_TIMEOUT = 30


async def discover(
    issuer: str | None, url: str | None, challenge: sdk.Challenge | None
) -> sdk.Discovery:
    """Start from an MCP server's `url` if there is one. It must then name the `issuer`, if any."""
    if url is None:
        assert issuer is not None
        found = sdk.Discovery(authorization_server=await _metadata_of(issuer), resource="")
    else:
        # The SDK takes a client's issuer as the only one that the server may name.
        client = sdk.RegisteredClient(issuer=issuer, client_id="") if issuer else None
        context = _context(url, sdk.ServerSettings(client=client), challenge=challenge)
        found = await sdk.OAuthSteps().discover(context)
    server = found.authorization_server
    if not all(map(is_secure, (server.authorization_endpoint or "", server.token_endpoint))):
        raise AgentError("oauth_failed", f"{server.issuer} lacks an https endpoint for the flow")
    if "S256" not in server.code_challenge_methods_supported:
        raise AgentError("oauth_failed", f"{server.issuer} does not say that it has PKCE with S256")
    return found


async def _metadata_of(issuer: str) -> sdk.AuthorizationServerMetadata:
    async with httpx2.AsyncClient(timeout=_TIMEOUT, trust_env=not is_local(issuer)) as http:
        for url in urls(issuer, issuer):
            try:
                reply = (await http.get(url)).raise_for_status()
                server = sdk.AuthorizationServerMetadata.model_validate_json(reply.content)
            except (httpx2.HTTPStatusError, ValueError):
                continue
            if not issuers_match(server.issuer, issuer):
                message = f"The metadata of {issuer} has a different issuer, {server.issuer!r:.200}"
                raise AgentError("oauth_failed", message)
            return server
    raise AgentError("oauth_failed", f"{issuer} publishes no authorization server metadata")


async def register(
    found: sdk.Discovery, redirect_uri: str, scopes: Sequence[str]
) -> sdk.RegisteredClient:
    settings = sdk.ServerSettings(redirect_uri=redirect_uri, allow_fixed_redirect_uri=True)
    issuer = found.authorization_server.issuer
    context = _context(issuer, settings, client_name="devstack agent")
    try:
        return await sdk.OAuthSteps().get_client(context, found, scopes)
    except sdk.PreRegistrationRequiredError:
        message = f"{issuer} registers no clients by itself; set issuer and client_id"
        raise AgentError("oauth_failed", message) from None


def _context(url: str, settings: sdk.ServerSettings, **more: Any) -> sdk.StepContext:
    http = functools.partial(httpx2.AsyncClient, trust_env=not is_local(url))
    return sdk.StepContext(server_url=url, settings=settings, http_client_factory=http, **more)
