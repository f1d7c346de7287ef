"""The command line."""

import argparse
import json
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from socksharness._common import console
from socksharness._common.arguments import epilog, tool_parser
from socksharness._conformance import client, server
from socksharness._conformance.report import Report
from socksharness._conformance.results import select
from socksharness._listeners.proxy import Proxy
from socksharness._wire.identity import BIND, OPEN, Identity, accounts

_EXAMPLES = {
    "serve": "--port 0 --route shop.test=8000",
    "check-server": "127.0.0.1:1080",
    "check-client": "-- curl -fsS -m 3 -x {proxy} {url}",
}
_CLIENT_RULES = """

The command runs once for each case. It must fetch {url} by HTTP through {proxy}, which is also
in the environment, exit with 0 only if it did, and time out by itself before --timeout."""


def _epilog(*commands: str) -> str:
    examples = "".join(f"  socksharness {name} {_EXAMPLES[name]}\n" for name in commands)
    return epilog("socksharness", examples, failure="a case failed")


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port")
    return int(text)


def _login(text: str) -> tuple[str, str]:
    user, _, password = text.partition(":")
    if not (user and password):
        raise argparse.ArgumentTypeError("give USER:PASSWORD")
    return user, password


def _route(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition("=")
    if not host or not _port(port):
        raise argparse.ArgumentTypeError("give HOST=PORT")
    return host, int(port)


def _parser() -> argparse.ArgumentParser:
    parser = tool_parser("socksharness", "Test any SOCKS client or server.", _epilog(*_EXAMPLES))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, more: str = "") -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary + more, epilog=_epilog(name)
        )

    add = command("serve", "run a proxy, and print its URL").add_argument
    add("--host", default="127.0.0.1", help="the IP address to listen on")
    add("--port", type=_port, default=0, help="by default a free one")
    add("--login", type=_login, metavar="USER:PASSWORD", help="demand this login")
    add(
        "--route",
        type=_route,
        action="append",
        default=[],
        metavar="HOST=PORT",
        help="send this host to a port on 127.0.0.1",
    )
    add("--allow", action="append", default=[], metavar="GLOB", help="also reach these hosts")

    add = _check_parser(command("check-server", "test a running server"), 2).add_argument
    add("server", nargs="?", metavar="HOST:PORT")
    add("--login", type=_login, metavar="USER:PASSWORD", help="log in, and test that too")
    add("--target-host", default="127.0.0.1", metavar="IP", help="where the server can reach us")

    add = _check_parser(command("check-client", "test a client", _CLIENT_RULES), 10).add_argument
    add("program", nargs="*", metavar="COMMAND", help="after --, with {proxy} and {url}")
    add("--scheme", choices=client.SCHEMES, default="socks5h", help="of {proxy}; default socks5h")
    return parser


def _check_parser(parser: argparse.ArgumentParser, timeout: float) -> argparse.ArgumentParser:
    add = parser.add_argument
    add("--case", action="append", metavar="GLOB", help="run only these cases")
    add("--known", action="append", default=[], metavar="GLOB", help="let these cases fail")
    add("--strict", action="store_true", help="count a warning as a failure")
    add("--timeout", type=float, default=timeout, metavar="SECONDS", help=f"default {timeout}")
    add("--json", action="store_true", help="print JSON")
    add("--junit", type=Path, metavar="FILE", help="write JUnit XML too")
    add("--list", action="store_true", help="show the cases, and run none")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if arguments is None else arguments
    if arguments is None:  # So that check-client ends its programs.
        signal.signal(signal.SIGTERM, signal.default_int_handler)

    def command() -> int:
        options = _parser().parse_args(argv)
        return _serve(options) if options.command == "serve" else _check(options)

    return console.run("socksharness", argv, command, (OSError, ValueError))


def _serve(options: argparse.Namespace) -> int:
    login: tuple[str, str] | None = options.login
    provider = accounts(Identity(*login, (OPEN, BIND))) if login else None
    with Proxy(
        host=options.host, port=options.port, allow=options.allow, provider=provider
    ) as proxy:
        for host, port in options.route:
            proxy.route(host, port)
        stops: list[int] = []
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda number, _: stops.append(number))
        print(proxy.url, flush=True)
        shown: set[int] = set()
        while not stops:
            time.sleep(0.05)
            shown = _show_closed(proxy, shown)
    _show_closed(proxy, shown)
    return 0


def _show_closed(proxy: Proxy, shown: set[int]) -> set[int]:
    closed = {seen.number: seen for seen in proxy.transcripts if seen.closed}
    for number in sorted(closed.keys() - shown):
        print(closed[number], file=sys.stderr)
    return set(closed)


def _list(cases: list[tuple[str, str, str]], *, as_json: bool) -> None:
    if as_json:
        listed = [{"id": name, "source": source, "detail": text} for name, source, text in cases]
        print(json.dumps({"cases": listed}, indent=2))
    else:
        print("\n".join(f"{name:<25}{source:<13}{text}" for name, source, text in cases))


def _check(options: argparse.Namespace) -> int:
    is_server = options.command == "check-server"
    cases = server.descriptions() if is_server else client.descriptions()
    if options.list:
        chosen = select((name for name, *_ in cases), options.case)
        _list([case for case in cases if case[0] in chosen], as_json=options.json)
        return 0
    select((name for name, *_ in cases), options.known)
    if not is_server:
        if sys.stderr.isatty():
            print("Running the client once for each case...", file=sys.stderr)
        results = client.check_client(
            options.program, options.case, timeout=options.timeout, scheme=options.scheme
        )
    elif options.server is None:
        raise ValueError("give the server's HOST:PORT")
    else:
        results = server.check_server(
            options.server,
            options.case,
            login=options.login,
            timeout=options.timeout,
            target_host=options.target_host,
        )
    report = Report(results, strict=options.strict, known=options.known)
    print(report.as_json() if options.json else report.as_text(colour=console.wants_colour()))
    if options.junit:
        options.junit.parent.mkdir(parents=True, exist_ok=True)
        options.junit.write_bytes(report.as_junit(options.command))
    return 1 if report.failures else 0
