"""`socksharness check-client`."""

import argparse
import sys

from socksharness._cli import checks
from socksharness._conformance import client
from socksharness._conformance.results import CaseResult

DESCRIPTION = """test a client

The command runs once for each case. It must fetch {url} by HTTP through {proxy}, which is also
in the environment, exit with 0 only if it did, and time out by itself before --timeout."""
EXAMPLES = ["-- curl -fsS -m 3 -x {proxy} {url}"]


def add_options(parser: argparse.ArgumentParser) -> None:
    checks.add_options(parser, timeout=10)
    add = parser.add_argument
    add("program", nargs="*", metavar="COMMAND", help="after --, with {proxy} and {url}")
    add("--scheme", choices=client.SCHEMES, default="socks5h", help="of {proxy}; default socks5h")


def run(options: argparse.Namespace) -> int:
    def check() -> list[CaseResult]:
        if sys.stderr.isatty():
            print("Running the client once for each case...", file=sys.stderr)
        return client.check_client(
            options.program, options.case, timeout=options.timeout, scheme=options.scheme
        )

    return checks.run(options, client.descriptions(), check)
