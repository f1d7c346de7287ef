"""The table of commands, and the entry point."""

import argparse
import signal
import sys
from collections.abc import Sequence

from socksharness._cli import check_client, check_server, serve
from socksharness._common import console
from socksharness._common.arguments import epilog, tool_parser

_COMMANDS = {"serve": serve, "check-server": check_server, "check-client": check_client}


def _epilog(*commands: str) -> str:
    examples = "".join(
        f"  socksharness {name} {example}\n"
        for name in commands
        for example in _COMMANDS[name].EXAMPLES
    )
    return epilog("socksharness", examples, failure="a case failed, or a fault never fired")


def _parser() -> argparse.ArgumentParser:
    summary = "Test SOCKS and HTTP proxies and their clients, and put faults on any TCP link."
    parser = tool_parser("socksharness", summary, _epilog(*_COMMANDS))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        summary = module.DESCRIPTION.partition("\n")[0]
        module.add_options(
            commands.add_parser(
                name, help=summary, description=module.DESCRIPTION, epilog=_epilog(name)
            )
        )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if arguments is None else arguments
    if arguments is None:  # So that check-client ends its programs.
        signal.signal(signal.SIGTERM, signal.default_int_handler)

    def command() -> int:
        options = _parser().parse_args(argv)
        status: int = _COMMANDS[options.command].run(options)
        return status

    return console.run("socksharness", argv, command, (OSError, ValueError))
