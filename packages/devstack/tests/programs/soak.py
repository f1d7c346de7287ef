"""Open and close many whole stacks, and print how much each resource has grown."""

import asyncio
import gc
import json
import socket
import sys
import threading

import psutil
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from devstack import Assembly, http_server, jwt_auth, process, scratch_dir

app = Assembly()


@app.layer
async def worker():
    return asyncio.create_task(asyncio.to_thread(int))


@app.layer
def api(worker, scratch):
    if "--leak" in sys.argv:
        held = socket.socket(), threading.Event()
        threading.Thread(target=lambda: held[1].wait(), daemon=True).start()
    yield Starlette(routes=[Route("/", lambda request: PlainTextResponse("from a pool's thread"))])


def legacy(environ, start_response):
    start_response("200 OK", [])
    return [b"from another thread"]


app.add(scratch_dir())
app.add(process("idle", ["sleep", "1000"]))
app.add(jwt_auth())
app.add(http_server({"/": api, "/old": legacy}))


def cycle(count):
    for number in range(count):
        with app.assemble(skip=["idle"] if number % 20 else []) as stack:
            stack.client().get("/" if number % 2 else "/old").raise_for_status()


def measure():
    threads, us = threading.active_count(), psutil.Process()
    gc.collect()
    return {
        "threads": threads,
        "descriptors": us.num_fds(),
        "children": len(us.children()),
        "objects": len(gc.get_objects()),
        "resident bytes": us.memory_info().rss,
    }


cycle(200)  # Imports, and the standard library's bounded caches.
before = measure()
cycle(int(sys.argv[1]))
print(json.dumps({name: value - before[name] for name, value in measure().items()}))
