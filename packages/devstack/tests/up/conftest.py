"""A small project for `devstack up`, and ways to reach its stack."""

import json
import socket
import subprocess
import sys

import pytest

from devstack._cli.main import main
from devstack._cli.running import registry

DEVSTACK = [sys.executable, "-P", "-m", "devstack"]
STACK = """
import asyncio, contextlib, itertools, sys, time, types
from devstack import *

app, lives = Assembly(), itertools.count()
URL = "postgresql://shop:hunter22@127.0.0.1:1/shop"
app.add(resource("db", lambda: contextlib.nullcontext(types.SimpleNamespace(url=URL))))
app.add(job("migrate", ["sh", "-c", "echo migrated; test ! -e bad-migration"]))

def worker(**options):
    app.add(process(
        "worker", [sys.executable, "-S", "worker.py", "{port}"], needs="migrate",
        env=lambda db: {"DATABASE_URL": db.url}, **options,
    ))
    app.add(process("other", ["sh", "-c", "echo idle; exec sleep 1000"], needs="worker"))

@app.layer
def cache():
    print("cache", next(lives))
    return "memory://"

@app.layer
def reader(cache):
    return cache
"""
WORKER = """
import os, socket, sys
print("using", os.environ["DATABASE_URL"], "with hunter22")
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
while True:
    exec(server.accept()[0].makefile().read())
"""


@pytest.fixture
def project(pytester):
    """A folder in which nothing is left up."""
    pytester.makepyprojecttoml("")
    pytester.makepyfile(worker=WORKER)
    yield pytester.path
    for running in registry._all():
        if running.project == str(pytester.path):
            main(["down", "--name", running.name, "--timeout", "5"])


@pytest.fixture
def declare(project):
    return lambda code="worker()": (project / "shop.py").write_text(f"{STACK}\n{code}\n")


@pytest.fixture
def devstack(project, capsys):
    """Run a command that reaches the stack, check its exit status, and return its output."""

    def devstack(line, status=0):
        ended, output = main(line.split()), "".join(capsys.readouterr())
        assert status in (None, ended), output
        return output

    return devstack


@pytest.fixture
def run():
    """Run a command in a process of its own."""
    return lambda *words, **options: subprocess.run(
        [*DEVSTACK, *words], capture_output=True, text=True, **options
    )


@pytest.fixture
def detached(declare, run):
    def detached(code="worker()", *arguments):
        declare(code)
        up = run("up", "shop:app", "--detach", *arguments)
        assert up.returncode == 0, up.stdout + up.stderr
        return up.stdout

    return detached


@pytest.fixture
def layer(devstack):
    def layer(name):
        layers = json.loads(devstack("status --json", None))["layers"]
        return next(each for each in layers if each["name"] == name)

    return layer


@pytest.fixture
def order(layer):
    """Have the worker run some code."""

    def order(code):
        host, port = layer("worker")["address"].split(":")
        with socket.create_connection((host, int(port))) as connection:
            connection.sendall(code.encode())

    return order
