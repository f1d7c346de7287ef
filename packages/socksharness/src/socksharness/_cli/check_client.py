"""`socksharness check-client`."""

import argparse
import sys

from socksharness._cli import checks
from socksharness._conformance.clients.check import SCHEMES, check_client, descriptions
from socksharness._conformance.results import CaseResult

DESCRIPTION = """test a client

The command runs once for each case. It must go through {proxy}, which is also in the environment,
and either fetch {url} or print the line that {host} {port} sends. It must exit with 0 only if it
did, and time out by itself before --timeout.

A client that takes no proxy URL can use {proxy_host}, {proxy_port}, {user} and {password}. For an
HTTP proxy the URL is https, and {ca_file} holds the CA to trust."""
EXAMPLES = [
    "-- curl -fsS -m 3 -x {proxy} {url}",
    "--scheme http -- ncat --proxy {proxy_host}:{proxy_port} {host} {port}",
]


def add_options(parser: argparse.ArgumentParser) -> None:
    checks.add_options(parser, timeout=10)
    add = parser.add_argument
    add("program", nargs="*", metavar="COMMAND", help="after --, with placeholders")
    add("--scheme", choices=SCHEMES, default="socks5h", help="of {proxy}; default socks5h")
    add("--udp", action="store_true", help="the client sends a datagram, and prints the answer")
    add("--server-port", type=int, metavar="PORT", help="lead {host} {port} to this local server")


def run(options: argparse.Namespace) -> int:
    def check() -> list[CaseResult]:
        if sys.stderr.isatty():
            print("Running the client once for each case...", file=sys.stderr)
        return check_client(
            options.program,
            options.case,
            timeout=options.timeout,
            scheme=options.scheme,
            udp=options.udp,
            server_port=options.server_port,
        )

    cases = descriptions(options.program, options.scheme, udp=options.udp)
    return checks.run(options, cases, check)
