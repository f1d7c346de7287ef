"""Serves the files of its folder, and pushes to a page whatever that page asks it to."""

import asyncio
import contextlib
import json
import os
import sqlite3
from pathlib import Path

import socketio
import uvicorn
from starlette.applications import Starlette
from starlette.responses import HTMLResponse, JSONResponse, StreamingResponse
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

streams = set()
visits = []
sio = socketio.AsyncServer(async_mode="asgi")


@sio.on("echo")
async def echo_event(sid, name, payload):
    await sio.emit(name, payload, to=sid)


async def echo(socket):
    await socket.accept(next(iter(socket.scope["subprotocols"]), None))
    async for text in socket.iter_text():
        await (socket.send_bytes(b"abc") if text == "binary" else socket.send_text(text))


async def stream(request):
    async def chunks():
        streams.add(queue := asyncio.Queue())
        try:
            yield b": open\n\n"
            while chunk := await queue.get():
                yield chunk
        finally:
            streams.discard(queue)

    return StreamingResponse(chunks(), media_type="text/event-stream")


async def push(request):
    """Send the body on each stream. An empty one ends them."""
    for queue in list(streams):
        queue.put_nowait(await request.body())
    return JSONResponse(None)


def execute(statement, *params):
    file = Path(os.environ["UIQA_HOME"], "notes.db")
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        return database.execute(statement, params).fetchall()


async def notes(request):
    if request.method == "POST":
        execute("INSERT INTO notes VALUES (?)", (await request.body()).decode())
        count = len(execute("SELECT * FROM notes"))
        for queue in list(streams):
            queue.put_nowait(f"data: {json.dumps({'type': 'saved', 'count': count})}\n\n".encode())
    return JSONResponse([text for (text,) in execute("SELECT * FROM notes")])


async def visit(request):
    """A count that lives in memory alone."""
    visits.append(None)
    return JSONResponse(len(visits))


async def status(request):
    return JSONResponse({"streams": len(streams), "pid": os.getpid()})


async def sandboxed(request):
    return HTMLResponse("<p>Mail</p>", headers={"Content-Security-Policy": "sandbox"})


async def boom(request):
    raise LookupError("no such track")


async def die(request):
    print("giving up", flush=True)
    os._exit(3)


routes = [
    *(
        Route(f"/{view.__name__}", view, methods=["GET", "POST"])
        for view in (stream, push, notes, visit, status, sandboxed, boom, die)
    ),
    WebSocketRoute("/ws/{rest:path}", echo),
    Mount("/", StaticFiles(directory=".", html=True)),
]
if not os.environ.get("NO_DATABASE"):
    execute("CREATE TABLE IF NOT EXISTS notes (text)")
app = socketio.ASGIApp(sio, Starlette(routes=routes))
uvicorn.run(app, port=int(os.environ["PORT"]), access_log=False, timeout_graceful_shutdown=1)
