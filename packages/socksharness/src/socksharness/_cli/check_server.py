"""`socksharness check-server`."""

import argparse

from socksharness._cli import checks, values
from socksharness._conformance.results import CaseResult
from socksharness._conformance.servers.run import check_server, descriptions

DESCRIPTION = "test a running SOCKS server or HTTP proxy"
EXAMPLES = ["127.0.0.1:1080", "http://127.0.0.1:3128"]


def add_options(parser: argparse.ArgumentParser) -> None:
    checks.add_options(parser, timeout=2)
    add = parser.add_argument
    add("server", nargs="?", metavar="HOST:PORT", help="http://HOST:PORT for an HTTP proxy")
    add("--login", type=values.login, metavar="USER:PASSWORD", help="log in, and test that too")
    add("--target-host", default="127.0.0.1", metavar="IP", help="where the server can reach us")


def run(options: argparse.Namespace) -> int:
    def check() -> list[CaseResult]:
        if options.server is None:
            raise ValueError("give the server's HOST:PORT")
        return check_server(
            options.server,
            options.case,
            login=options.login,
            timeout=options.timeout,
            target_host=options.target_host,
        )

    return checks.run(options, descriptions(options.server), check)
