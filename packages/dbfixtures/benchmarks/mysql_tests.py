"""The same test under each way of resetting, on the MySQL or MariaDB that dbfixtures finds."""

import contextlib
import os
import statistics
import tempfile
from importlib.metadata import version
from pathlib import Path

from schema import THREE_TABLES
from timing import finish, report
from whole_tests import run_case

from dbfixtures._engines.mysql.private import empty
from dbfixtures._engines.mysql.programs import server_programs

_TEST = Path(__file__).with_name("mysql_suite") / "one_test.py"
_ROUNDS = 3
# The peers' server never waits for the disk either, and it is spared the logs that we read.
_UNWATCHED = {"general_log": 0, "performance_schema": "OFF", "skip_log_bin": None}


@contextlib.contextmanager
def _server(settings):
    with empty.started(server_programs(), settings) as server:
        server.session.run("ALTER USER root@localhost IDENTIFIED BY ''")
        yield f"mysql://root@127.0.0.1:{server.address.port}/"


def _case(side, work=THREE_TABLES, *, tests=300, tables=50, rows=100, **more):
    return {"side": side, "work": work, "tests": tests, "tables": tables, "rows": rows, **more}


def _measure(cases):
    def once(case):
        return run_case(_TEST, case, DBFIXTURES_MYSQL_URL=case.get("shared", ""))

    rounds = [{name: once(case) for name, case in cases.items()} for _ in range(_ROUNDS)]
    return (
        {name: statistics.median(each[name][unit] for each in rounds) for name in cases}
        for unit in ("milliseconds", "megabytes")
    )


def compare():
    print(f"\n{server_programs().version}, pytest-mysql {version('pytest-mysql')}")
    update = "UPDATE t20 SET amount = -1 WHERE id <= {}".format
    with _server(_UNWATCHED) as peer, _server({"general_log": 0}) as watched:
        took, held = _measure(
            {
                "pytest-mysql": _case("pytest-mysql", tests=10, peer=peer),
                "truncating": _case("truncate", tests=10, peer=peer),
                "kept": _case("kept"),
                "new connection": _case("new connection"),
                "clone": _case("clone"),
                "watched": _case("kept", shared=watched),
                "unwatched": _case("new connection", tests=20, shared=peer),
                "shared clone": _case("clone", tests=10, shared=watched),
                "1,000 rows": _case("kept", rows=1000),
                "500 tables": _case("kept", tables=500),
                "100 written": _case("kept", update(100), rows=1000, tests=100),
                "1,000 written": _case("kept", update(1000), rows=1000, tests=30),
            }
        )

    def gains(title, ours, **targets):
        for peer in ("pytest-mysql", "truncating"):
            ratio, target = took[peer] / took[ours], targets.get(peer.replace("-", "_"))
            figures = f"{took[ours]:6.2f} ms, {peer} {took[peer]:.0f} ms: {ratio:.1f}x"
            report(title, figures + f" (target {target})" * bool(target), ratio >= (target or 0))

    def costs(title, ours, theirs, target):
        ratio, more = took[ours] / took[theirs], held[ours] / held[theirs]
        figures = f"{took[ours]:6.2f} ms, {held[ours]:.0f} MB: costs {ratio:.2f} and {more:.2f}"
        report(title, f"{figures} (at most {target} and 1.5)", ratio <= target and more <= 1.5)

    gains("Commits to 3 tables", "kept", pytest_mysql=10, truncating=5)
    gains("  with a new connection", "new connection", pytest_mysql=10, truncating=5)
    gains("  with a new clone", "clone", pytest_mysql=10, truncating=5)
    gains("  on a shared server", "watched", pytest_mysql=10, truncating=5)
    gains("    that has no logs", "unwatched")
    gains("    with a new clone", "shared clone")
    report("  in the tests' process", f"{held['kept']:6.0f} MB")
    costs("  with ten times the rows", "1,000 rows", "kept", 1.5)
    costs("  with ten times the tables", "500 tables", "kept", 1.5)
    report("Updates 100 rows of 1,000", f"{took['100 written']:6.2f} ms")
    costs("  all 1,000", "1,000 written", "100 written", 10)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["DBFIXTURES_CACHE"] = cache
        compare()
    finish()
