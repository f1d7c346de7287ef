"""`socksharness check-server`."""

import argparse

from socksharness._cli import checks, values
from socksharness._conformance import server
from socksharness._conformance.results import CaseResult

DESCRIPTION = "test a running server"
EXAMPLES = ["127.0.0.1:1080"]


def add_options(parser: argparse.ArgumentParser) -> None:
    checks.add_options(parser, timeout=2)
    add = parser.add_argument
    add("server", nargs="?", metavar="HOST:PORT")
    add("--login", type=values.login, metavar="USER:PASSWORD", help="log in, and test that too")
    add("--target-host", default="127.0.0.1", metavar="IP", help="where the server can reach us")


def run(options: argparse.Namespace) -> int:
    def check() -> list[CaseResult]:
        if options.server is None:
            raise ValueError("give the server's HOST:PORT")
        return server.check_server(
            options.server,
            options.case,
            login=options.login,
            timeout=options.timeout,
            target_host=options.target_host,
        )

    return checks.run(options, server.descriptions(), check)
