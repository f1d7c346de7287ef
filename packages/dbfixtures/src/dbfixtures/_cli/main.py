"""The command line."""

import argparse
import dataclasses
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from dbfixtures._cli.shell import is_dump, open_shell, reached
from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import cache as _cache
from dbfixtures._goldens import cleanup as _cleanup
from dbfixtures._goldens import evidence as _evidence
from dbfixtures._proofs.checks import changes, check_known, digest, snapshot

_MANUAL = Path(__file__).parents[1] / ".agents/skills/dbfixtures/SKILL.md"
_EPILOG = f"""\
A DATABASE is a SQLite file, a URL, or a golden or kept database from `dbfixtures list`.

examples:
  dbfixtures diff before.db after.db --allow audit_log
  dbfixtures digest postgresql://localhost/shop
  dbfixtures open 20261225101500_3fa9c1 --sql 'SELECT * FROM orders'

exit status: 0 fine, 1 the databases differ or the query failed, 2 could not run
manual for agents: {_MANUAL}"""


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `dbfixtures diff a b | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (DatabaseError, OSError, ValueError) as error:
        print(f"dbfixtures: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return status


def _parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        prog="dbfixtures",
        description="Look at goldens, at failed tests' databases, and at what databases hold.",
        epilog=_EPILOG,
        formatter_class=layout,
    )
    parser.add_argument(
        "--version", action="version", version=f"dbfixtures {version('dbfixtures')}"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        name: str, run: Callable[[argparse.Namespace], int], summary: str
    ) -> argparse.ArgumentParser:
        added = commands.add_parser(
            name, help=summary, description=summary, epilog=_EPILOG, formatter_class=layout
        )
        added.set_defaults(run=run)
        return added

    listing = command("list", _list, "list the stored goldens and the kept databases")
    command("clean", _clean, "remove them all, unless a run is using them")
    hashing = command("digest", _digest, "print a hash of a database's schema and rows")
    hashing.add_argument("database", metavar="DATABASE")
    comparing = command("diff", _diff, "show how database B differs from database A")
    comparing.add_argument("a", metavar="A")
    comparing.add_argument("b", metavar="B")
    comparing.add_argument(
        "--allow",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="tables, and table.columns, whose rows may differ",
    )
    opening = command("open", _open, "open a SQL shell on a failed test's database")
    opening.add_argument("database", metavar="DATABASE")
    opening.add_argument("--sql", help="run this statement instead of a shell")
    for each in (listing, comparing):
        each.add_argument("--json", action="store_true", help="print JSON")
    for each in (hashing, comparing):
        each.add_argument("--sequences", action="store_true", help="count PostgreSQL's sequences")
    return parser


def _list(arguments: argparse.Namespace) -> int:
    places = {"cache": _cache.labels()}
    with _cleanup.shared_server() as server:
        places["server"] = [] if server is None else server.labels()
    goldens = [
        {
            "name": label.name,
            "engine": label.engine,
            "where": where,
            "used": time.strftime("%Y-%m-%d %H:%M", time.localtime(label.used)),
            "key": label.key,
            "file": label.file,
        }
        for where, labels in places.items()
        for label in sorted(labels, key=lambda label: -label.used)
    ]
    kept = [
        {"id": each.folder.name, "golden": each.golden, "cause": each.cause}
        for each in _evidence.all_kept()
    ]
    if arguments.json:
        print(json.dumps({"cache": str(_cache.root()), "goldens": goldens, "kept": kept}, indent=2))
    else:
        _print_table(f"Goldens in {_cache.root()}", goldens)
        _print_table("\nKept databases", kept)
    return 0


def _print_table(title: str, records: list[dict[str, str]]) -> None:
    print(f"{title}:" if records else f"{title}: none")
    rows = [list(records[0]), *(list(record.values()) for record in records)] if records else []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def _clean(arguments: argparse.Namespace) -> int:
    print("Removed " + ", ".join(f"{n} {what}" for what, n in _cleanup.everything().items()) + ".")
    return 0


def _digest(arguments: argparse.Namespace) -> int:
    with reached(arguments.database) as address:
        print(digest(address, sequences=arguments.sequences))
    return 0


def _diff(arguments: argparse.Namespace) -> int:
    with (
        reached(arguments.a, beside_a_dump=is_dump(arguments.b)) as a,
        reached(arguments.b, beside_a_dump=is_dump(arguments.a)) as b,
    ):
        if isinstance(a, str) != isinstance(b, str):
            raise DatabaseError("one database is SQLite and the other PostgreSQL")
        with (
            snapshot(a, sequences=arguments.sequences) as before,
            snapshot(b, sequences=arguments.sequences) as after,
        ):
            check_known("--allow", arguments.allow, before, after)
            status = 0
            for change in changes(before, after, arguments.allow):
                print(json.dumps(dataclasses.asdict(change)) if arguments.json else change)
                status = 1
    return status


def _open(arguments: argparse.Namespace) -> int:
    with reached(arguments.database) as address:
        return open_shell(address, arguments.sql)
