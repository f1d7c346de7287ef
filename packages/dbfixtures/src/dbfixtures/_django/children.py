"""Keeping a test's child processes, such as `manage.py`, away from the real databases too.

A child loads the project's settings afresh. It finds startup/sitecustomize.py on its PYTHONPATH,
which gives each database of those settings the address that its alias has in this process.
"""

import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from django.db import connections

from dbfixtures._django import addresses
from dbfixtures._django.startup.dbfixtures_redirect import VARIABLE, identity

_STARTUP = str(Path(__file__).with_name("startup"))


def redirect(originals: Mapping[str, dict[str, Any]], fenced: Collection[str]) -> None:
    table = {}
    for alias, given in originals.items():
        now = connections.settings[alias]
        if alias in fenced:
            now = now | {"NAME": addresses.NOWHERE, "HOST": addresses.NOWHERE, "OPTIONS": {}}
        own = addresses.own_options(given)
        changes = {key: str(now[key]) for key in addresses.KEYS if now[key] != given[key]}
        options = {key: None for key in given["OPTIONS"] if key not in own}
        options |= {key: value for key, value in now["OPTIONS"].items() if key not in own}
        if given["NAME"] != ":memory:":
            table[alias] = [identity(given), changes, options]
    os.environ[VARIABLE] = json.dumps(table, default=str)
    if _STARTUP not in (folders := os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, *folders]))
