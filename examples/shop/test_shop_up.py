"""The commands in the README, on a copy of this folder."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import httpx2


def test_the_orders_are_still_there_after_the_next_up(tmp_path):
    folder = tmp_path / "shop"
    shutil.copytree(Path(__file__).parent, folder, ignore=shutil.ignore_patterns(".*"))

    def devstack(*arguments):
        command = [sys.executable, "-m", "devstack", *arguments]
        return subprocess.check_output(command, cwd=folder, text=True)

    up = ["up", "shop:app", "--config", "dev.toml", "--detach"]
    try:
        devstack(*up)
        layers = {each["name"]: each for each in json.loads(devstack("status", "--json"))["layers"]}
        assert ":***@" in layers["db"]["address"]
        url = f"http://{layers['http']['address']}/orders"
        httpx2.post(url, json={"item": "tea"}, trust_env=False).raise_for_status()
        devstack("down")

        devstack(*up)
        query = """psql "$DATABASE_URL" -XAtc 'SELECT item FROM orders'"""
        assert devstack("exec", "--", "sh", "-c", query) == "tea\n"
    finally:
        devstack("down")
