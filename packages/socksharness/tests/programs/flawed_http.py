"""The HTTP side of flawed_proxy.py. It serves one request on each connection."""

import base64
import contextlib
import re

from flawed_relay import dial, tunnel

PASSWORD = f"Basic {base64.b64encode(b'ann:secret').decode()}"


async def read_head(peer):
    first, *lines = (await peer.until(b"\r\n\r\n")).decode().split("\r\n")
    pairs = (line.split(":", 1) for line in lines)
    return first.split(" "), {name.lower(): value.strip() for name, value in pairs}


def write_head(peer, first, fields):
    lines = [first, *(f"{name}: {value}" for name, value in fields.items()), "", ""]
    peer.send("\r\n".join(lines).encode())


def answer(client, status, **fields):
    write_head(client, f"HTTP/1.1 {status} Status", fields)


async def serve(server, client):
    flaw = server.flaw
    client.reads_once = flaw == "reads the request once"
    client.hangs_at_the_end = flaw == "waits for the rest of a request"
    words, fields = await read_head(client)
    if len(words) != 3 and flaw != "ignores extra words":
        return answer(client, 400)
    if any(name.endswith(" ") for name in fields) and flaw != "allows a space before a colon":
        return answer(client, 400)
    method, target, version = words[:3]
    if flaw == f"forbids {method}":
        return answer(client, 403)
    if server.login and not is_let_in(flaw, method, fields.get("proxy-authorization")):
        challenge = {} if flaw == "sends no challenge" else {"Proxy-Authenticate": "Basic realm=x"}
        return answer(client, 401 if flaw == "challenges with 401" else 407, **challenge)
    if method != "CONNECT":
        return await forward(flaw, client, method, target, fields)
    if version == "HTTP/1.0" and flaw == "grants HTTP/1.0 without connecting":
        return answer(client, 200)
    return await connect(server, client, target)


def is_let_in(flaw, method, password):
    if password is None:
        return flaw == f"lets {method} skip the password"
    return password == PASSWORD or flaw in (
        "takes any password",
        f"takes any password for {method}",
    )


async def reach(flaw, client, authority):
    """Return the connection to the target, or answer the client and return None."""
    host, port = re.fullmatch(r"(\[.*]|[^:]*):?(.*)", authority).groups()
    if flaw == "wraps a large port" and port.isdecimal():
        port = str(int(port) % 65536)
    if not port and flaw in ("grants a missing port", "dials a default port"):
        return answer(client, 200 if flaw == "grants a missing port" else 502)
    if not (port.isdecimal() and int(port) < 65536):
        return answer(client, 400)
    kind = 4 if "[" in host else 3 if host.isalpha() else 1  # As SOCKS numbers them.
    if flaw == f"grants address type {kind} without connecting":
        return answer(client, 200)
    if flaw == f"declines address type {kind}":
        return answer(client, 502)
    try:
        return await dial(host.strip("[]"), int(port))
    except OSError:
        if flaw != "closes in place of a failure":
            answer(client, 200 if flaw == "grants a closed port" else 502)
        return None


async def connect(server, client, authority):
    if target := await reach(server.flaw, client, authority):
        extra = {
            "grants with a length": {"Content-Length": 0},
            "grants with an encoding": {"Transfer-Encoding": "chunked"},
        }
        answer(
            client, 204 if server.flaw == "grants with 204" else 200, **extra.get(server.flaw, {})
        )
        await tunnel(server, client, target)


async def read_body(flaw, kind, peer, fields):
    if fields.pop("transfer-encoding", None):
        body = b""
        while size := int(await peer.until(b"\r\n"), 16):
            body += (await peer.take(size + 2))[:-2]
            if flaw == f"keeps one chunk of a {kind}":
                break
        return body
    if "content-length" not in fields:
        is_empty = kind == "request" or flaw == "needs a length in a response"
        return b"" if is_empty else await peer.rest()
    if flaw == "completes a cut response" and kind == "response":
        with contextlib.suppress(EOFError):
            await peer.peek(int(fields["content-length"]))
        return peer.unread
    body = await peer.take(int(fields["content-length"]))
    return b"" if flaw == f"drops the body of a {kind}" else body


async def pass_on(flaw, kind, source, sink, first, fields):
    body = await read_body(flaw, kind, source, fields)
    if flaw != f"keeps hop-by-hop fields of a {kind}":
        for name in fields.get("connection", "").split(","):
            fields.pop(name.strip(), None)
    if flaw == "drops Cache-Control":
        fields.pop("cache-control", None)
    if flaw != f"adds no Via to a {kind}":
        fields["via"] = "reference" if flaw == "gives no version in Via" else "1.1 reference"
    write_head(sink, first, fields | {"connection": "close", "content-length": len(body)})
    sink.send(body)


async def forward(flaw, client, method, url, fields):
    authority, path = re.fullmatch(r"http://([^/]*)(.*)", url).groups()
    if "transfer-encoding" in fields and flaw == "needs a length in a request":
        return answer(client, 411)
    if not (origin := await reach(flaw, client, authority)):
        return None
    if flaw != "keeps the client's Host":
        fields["host"] = re.sub(r"[][]", "", authority) if flaw == "drops brackets" else authority
    if flaw == "renames the password":
        fields["authorization"] = fields["proxy-authorization"]
    if flaw == "turns POST into GET":
        method = "GET"
    if flaw != "leaks the password":
        fields.pop("proxy-authorization", None)
    path = {"keeps the absolute form": url, "decodes the query": path.replace("%26", "&")}.get(
        flaw, path
    )
    with contextlib.closing(origin.writer):
        await pass_on(flaw, "request", client, origin, f"{method} {path} HTTP/1.1", fields)
        origin.reads_once = flaw == "reads the response once"
        origin.hangs_at_the_end = flaw == "waits for the rest of a response"
        words, fields = await read_head(origin)
        while words[1].startswith("1"):
            if flaw != "drops a 1xx":
                write_head(client, " ".join(words), fields)
            words, fields = await read_head(origin)
        return await pass_on(flaw, "response", origin, client, " ".join(words), fields)
