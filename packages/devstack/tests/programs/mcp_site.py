"""The SDK's MCP server in this process, behind a front that a test can make misbehave."""

import contextlib
import json
import threading

import anyio
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from devstack import Assembly, http_server
from devstack.agent import Finish


class Site:
    def __init__(self, *, sessions=False, provider=None):
        self.sessions = sessions
        """Whether it speaks only the versions of MCP that have sessions."""
        self.provider = provider
        """If set, each request needs a token that this has issued for the site."""
        self.tools = {name: {} for name in ("echo", "hang", "grow", "pay")}
        self.private_tools = {}
        """By token, the name of one more tool."""
        self.results = {}
        self.last_cursor = None
        self.ran, self.tokens, self.revoked, self.scopes = [], [], set(), {}
        self.seen_sessions, self.expired, self.expired_status = set(), set(), 404
        self.refuse_calls = None
        self.metadata, self.metadata_path = {}, "/about"
        self.hanging, self.cancelled = threading.Event(), threading.Event()
        self._bus = InMemorySubscriptionBus()
        server = Server(
            "site",
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=ListenHandler(self._bus),
        )
        self._app = server.streamable_http_app()

    async def _list(self, ctx, params):
        """One tool on the first page, and the others on the second."""
        token = ctx.request.headers.get("authorization", "").removeprefix("Bearer ")
        more = {self.private_tools[token]: {}} if token in self.private_tools else {}
        tools = [
            types.Tool(name=name, **{"input_schema": {"type": "object"}, **fields})
            for name, fields in (self.tools | more).items()
        ]
        if params and params.cursor:
            return types.ListToolsResult(tools=tools[1:], next_cursor=self.last_cursor)
        return types.ListToolsResult(tools=tools[:1], next_cursor="2")

    async def _call(self, ctx, params):
        self.ran.append(params.name)
        if params.name == "hang":
            self.hanging.set()
            try:
                await anyio.sleep_forever()
            finally:
                self.cancelled.set()
        if params.name == "grow":
            self.tools["grown"] = {}
            changed = types.ToolListChangedNotification()
            if self.sessions:
                await ctx.session.send_notification(changed, related_request_id=ctx.request_id)
            await self._bus.publish(ToolsListChanged())
        usual = types.CallToolResult(content=[types.TextContent(text=f"{params.name} ran")])
        result = self.results.get(params.name, usual)
        return await result(ctx) if callable(result) else result

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        unread = [{"type": "http.request", "body": await request.body()}]

        async def again():
            return unread.pop() if unread else await receive()

        refusal = self._front(request, json.loads(unread[0]["body"] or "{}"))
        return await (refusal or self._app)(scope, again, send)

    def _front(self, request, message):
        if request.url.path == self.metadata_path and self.provider:
            about = {"resource": self.url, "authorization_servers": [self.provider.url]}
            return JSONResponse({**about, "scopes_supported": ["read"], **self.metadata})
        if request.url.path != "/mcp":
            return Response(status_code=404)
        called = message.get("method") == "tools/call" and message["params"]["name"]
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        self.tokens.append(token)
        if self.provider:
            resource, scopes = self.provider.grants.get(token, (None, []))
            if resource != self.url or token in self.revoked:
                where = self.url.replace("/mcp", "/about")
                return challenge(401, f'resource_metadata="{where}"')
            if (needed := self.scopes.get(called)) and needed not in scopes:
                return challenge(403, f'error="insufficient_scope", scope="{needed}"')
        if called and self.refuse_calls:
            return challenge(*self.refuse_calls)
        if self.sessions and message.get("method") == "server/discover":
            return Response(status_code=400)
        if session := request.headers.get("mcp-session-id"):
            self.seen_sessions.add(session)
        return Response(status_code=self.expired_status) if session in self.expired else None


def challenge(status, parameters=""):
    return Response(
        status_code=status, headers={"WWW-Authenticate": f"Bearer {parameters}".strip()}
    )


@contextlib.contextmanager
def sites():
    """Give a function that serves a `Site` until the block ends."""
    with contextlib.ExitStack() as served:

        def serve(**options):
            app, site = Assembly(), Site(**options)
            app.add(http_server({"/": site}))
            site.url = served.enter_context(app.assemble())["http"].url + "/mcp"
            return site

        yield serve


async def obedient(ctx):
    """A planner whose query is the name of a tool."""
    return Finish((await ctx.call_tool(ctx.query)).text)


def offered(stack, **who):
    return {tool["name"]: tool for tool in stack.client(**who).get("/v1/tools").json()["tools"]}
