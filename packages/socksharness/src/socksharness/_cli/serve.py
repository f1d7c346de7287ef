"""`socksharness serve`."""

import argparse
import signal
import sys
import time

from socksharness._cli import values
from socksharness._listeners.proxy import Proxy
from socksharness._wire.identity import BIND, OPEN, Identity, accounts

DESCRIPTION = "run a proxy, and print its URL"
EXAMPLES = ["--port 0 --route shop.test=8000"]


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port")
    return int(text)


def _route(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition("=")
    if not host or not _port(port):
        raise argparse.ArgumentTypeError("give HOST=PORT")
    return host, int(port)


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the IP address to listen on")
    add("--port", type=_port, default=0, help="by default a free one")
    add("--login", type=values.login, metavar="USER:PASSWORD", help="demand this login")
    add(
        "--route",
        type=_route,
        action="append",
        default=[],
        metavar="HOST=PORT",
        help="send this host to a port on 127.0.0.1",
    )
    add("--allow", action="append", default=[], metavar="GLOB", help="also reach these hosts")


def run(options: argparse.Namespace) -> int:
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
