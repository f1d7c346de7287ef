"""What 1,000 unchanged uploads add to a restore, and to the reset between two tests."""

import contextlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from uiqa._config import load
from uiqa._instance.instance import running

ROUNDS, MOST = 15, 0.05
# Started with a number, it makes that many uploads of 50 kB, in 20 folders.
FILL = """
import os, pathlib, sys
for n in range(int(sys.argv[1])):
    file = pathlib.Path(os.environ["UIQA_HOME"], "uploads", str(n % 20), f"{n}.jpg")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(os.urandom(50_000))
"""
SERVE = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]


def app(stack, uploads, setting):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    (folder / "fill.py").write_text(FILL)
    (folder / "uiqa.toml").write_text(f"""
        {setting}
        app = {{ command = {json.dumps(SERVE)}, needs = ["fill"] }}
        [services.fill]
        command = {json.dumps([sys.executable, "fill.py", str(uploads)])}
        ready.exit = true
    """)
    return stack.enter_context(running(load(None, folder), for_tests=True))


def timed(instance, work):
    """Each time, there is one new upload to remove."""
    if work == "first restore after a save":
        instance.states.save("full")
    (instance.services.home / "new.jpg").write_bytes(os.urandom(50_000))
    began = time.perf_counter()
    instance.beginning.reset() if work == "between tests" else instance.states.restore("full")
    return time.perf_counter() - began


missed = False
for way, setting in {"in place": 'state.between_tests = "restore"', "with a restart": ""}.items():
    with contextlib.ExitStack() as stack:
        instances = app(stack, 0, setting), app(stack, 1000, setting)
        for work in ("between tests", "first restore after a save", "a later restore"):
            rounds = [[timed(each, work) for each in instances] for _ in range(ROUNDS)]
            empty, full = map(statistics.median, zip(*rounds, strict=True))
            missed |= (is_slow := full - empty >= MOST)
            print(
                f"{work}, {way}: {full * 1000:.1f} ms with 1,000 uploads, {empty * 1000:.1f} ms "
                f"with none: adds {(full - empty) * 1000:.1f} ms, under 50{' MISSED' * is_slow}",
                flush=True,
            )
sys.exit(missed)
