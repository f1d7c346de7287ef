"""The same test under each way of resetting, in pytest processes that take turns."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from schema import THREE_TABLES
from timing import finish, peer_server, report

_TEST = Path(__file__).with_name("suite") / "one_test.py"
_ROUNDS = 3
_READ = "SELECT count(*) FROM t10"
_ONE_OF_MANY = "UPDATE big SET v = '' WHERE id = 1 AND v <> ''"


def _case(side, work=THREE_TABLES, *, tests=500, tables=50, big=0, **more):
    return {"side": side, "work": work, "tests": tests, "tables": tables, "big": big, **more}


def run_case(test, case, **env):
    """Return the figures that the suite prints, such as "milliseconds"."""
    command = [sys.executable, "-m", "pytest", "-qs", "-c", os.devnull, "-pno:cacheprovider"]
    command += [f"-pno:{plugin}" for plugin in ("django", "asyncio", "anyio", "pyleak")]
    command += [f"--confcutdir={test.parent}", test]
    run = subprocess.run(
        command, env=os.environ | env | {"CASE": json.dumps(case)}, capture_output=True, text=True
    )
    if run.returncode:
        sys.exit(run.stdout + run.stderr)
    return {name: float(n) for name, n in re.findall(r"^(\w+): ([\d.]+)$", run.stdout, re.M)}


def _milliseconds(case):
    return run_case(_TEST, case)["milliseconds"]


def _measure(cases):
    rounds = [{name: _milliseconds(case) for name, case in cases.items()} for _ in range(_ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in cases}


def compare():
    with peer_server() as host:
        took = _measure(
            {
                "peer": _case("peer", tests=100, host=host),
                "new connection": _case("new connection", tests=150),
                "clone": _case("clone", tests=100),
                "pool": _case("pool"),
                "rollback": _case("rollback"),
                "empty": _case("empty"),
                "read": _case("pool", _READ),
                "read, rollback": _case("rollback", _READ),
                "500 tables": _case("pool", tables=500),
                "big": _case("pool", _ONE_OF_MANY, big=50_000),
                "bigger": _case("pool", _ONE_OF_MANY, big=500_000),
                "big, plain": _case("plain clone", _ONE_OF_MANY, big=50_000, tests=30),
            }
        )

    def gains(title, ours, target):
        ratio = took["peer"] / took[ours]
        figures = f"{took[ours]:6.2f} ms, pytest-postgresql {took['peer']:.1f} ms: {ratio:.1f}x"
        report(title, f"{figures} (target {target})", ratio >= target)

    def costs(title, ours, theirs, called, target):
        ratio = took[ours] / took[theirs]
        figures = f"{took[ours]:6.2f} ms, {called} {took[theirs]:.2f} ms: costs {ratio:.2f}"
        report(title, f"{figures} (at most {target})", ratio <= target)

    gains("Commits to 3 tables, kept pool", "pool", 15)
    costs("  against a rollback", "pool", "rollback", "rollback", 6)
    ours, theirs = (took[side] - took["empty"] for side in ("pool", "rollback"))
    figures = f"{ours:6.2f} ms, rollback {theirs:.2f} ms: costs {ours / theirs:.1f}"
    report("  without pytest's own time", figures)
    costs("  with 500 tables", "500 tables", "pool", "50 tables", 1.5)
    gains("  with a new connection", "new connection", 6)
    gains("  with a new clone", "clone", 6)
    more = took["read"] - took["read, rollback"]
    figures = f"{took['read']:6.2f} ms, rollback {took['read, rollback']:.2f} ms: {more:+.2f} ms"
    report("Only reads, kept pool", f"{figures} (at most 1)", more <= 1)
    costs("Updates 1 row of 50,000", "big", "big, plain", "plain clone", 0.25)
    costs("  of 500,000", "bigger", "big", "of 50,000", 1.5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DBFIXTURES_CACHE"] = cache
        compare()
    finish()
