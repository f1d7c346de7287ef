"""Running programs/album.py, for the tests of states."""

import contextlib
import json
import sys
from pathlib import Path

import uiqa
from uiqa._api.app import App
from uiqa._config import load
from uiqa._instance.instance import running
from uiqa._services.http import request

IN_PLACE = 'state.between_tests = "restore"\n'


def command(*at_start):
    return json.dumps(
        [sys.executable, str(Path(__file__).with_name("programs") / "album.py"), *at_start]
    )


def configure(project, settings="", *at_start):
    return project.write("uiqa.toml", f"app.command = {command(*at_start)}\n{settings}")


def start(project, settings="", *at_start):
    return uiqa.start(config=configure(project, settings, *at_start))


@contextlib.contextmanager
def suite(project, settings="", *at_start):
    """Give the app as the plugin runs it, and what the plugin calls between two tests."""
    with running(
        load(configure(project, settings, *at_start), project.folder), for_tests=True
    ) as instance:
        yield App(instance), instance.beginning.reset


def ask(app, code="", path="/", service="app"):
    return json.loads(request(app.urls[service] + path, 30, code.encode() or None)[1])


def pid(app):
    """Found with no request, which would count as a change."""
    return app._instance.services.processes["app"].pid


def add(name):
    return f"db.execute('INSERT INTO photos VALUES (?)', [{name!r}]); memory.append({name!r})"
