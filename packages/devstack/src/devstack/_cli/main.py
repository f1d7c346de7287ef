"""The command line and its table of commands."""

import argparse
import sys
from collections.abc import Sequence

from devstack._cli import down, execute, logs, plan, restart, status, up
from devstack._cli.errors import reported
from devstack._common.arguments import epilog, tool_parser

_COMMANDS = {
    "up": up,
    "status": status,
    "logs": logs,
    "restart": restart,
    "exec": execute,
    "down": down,
    "plan": plan,
}
"""Each module has a `SUMMARY`, `EXAMPLES`, `add_arguments(parser)` and `run(arguments, argv)`."""


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)

    def run() -> int:
        ours = words[: words.index("--")] if words[:1] == ["exec"] and "--" in words else words
        arguments = _parser().parse_args(ours)
        return int(_COMMANDS[arguments.command].run(arguments, words))

    return reported(words, run)


def _parser() -> argparse.ArgumentParser:
    parser = tool_parser(
        "devstack",
        "Run, control or inspect the stack that an application declares.",
        _epilog([command.EXAMPLES[0] for command in _COMMANDS.values()]),
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        summary, end = command.SUMMARY, _epilog(command.EXAMPLES)
        command.add_arguments(
            commands.add_parser(name, help=summary, description=summary, epilog=end)
        )
    return parser


def _epilog(examples: Sequence[str]) -> str:
    return epilog(
        "devstack",
        "\n".join(f"  devstack {example}" for example in examples),
        failure="a layer is unhealthy, crashed or failed to close",
        trouble="could not start or be reached",
    )
