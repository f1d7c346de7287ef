"""The command line: its commands, and turning mistakes into one message and an exit status."""

import argparse
import sys
import traceback
from collections.abc import Sequence

from devstack._cli import plan, up
from devstack._cli.target import UsageError
from devstack._common import console
from devstack._common.arguments import epilog, tool_parser
from devstack._layers.process.runner import ProcessError
from devstack._model.errors import ConfigError, PlanError

_EXAMPLES = """\
  devstack up shop.stack:app --config shop.toml --host 0.0.0.0 --port 8000
  devstack up shop.stack:app --dev --reload
  devstack plan shop.stack:app --skip cache --mermaid"""

_COMMANDS = {"up": up, "plan": plan}
"""Each module has a `SUMMARY`, `add_arguments(parser)` and `run(arguments, argv)`."""

_MISTAKES = (UsageError, PlanError, ConfigError)
_SURROUNDINGS = (ImportError, OSError, ProcessError)
_PLUMBING = ("devstack", "asyncio", "concurrent", "contextlib", "importlib")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    return console.run(
        "devstack", argv, lambda: _run(_parser().parse_args(argv), argv), _MISTAKES + _SURROUNDINGS
    )


def _run(arguments: argparse.Namespace, argv: Sequence[str]) -> int:
    """Show an error in the application's code with its traceback from where that code begins."""
    try:
        return int(_COMMANDS[arguments.command].run(arguments, argv))
    except _MISTAKES:
        raise
    except Exception as error:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _PLUMBING:
            trace = trace.tb_next
        if trace is None and not isinstance(error, SyntaxError):
            raise
        traceback.print_exception(type(error), error, trace)
        if console.wants_json(argv):
            console.report("devstack", argv, str(error) or repr(error))
        return 2


def _parser() -> argparse.ArgumentParser:
    end = epilog(
        "devstack",
        _EXAMPLES,
        failure="a layer crashed or failed to close",
        trouble="could not start",
    )
    parser = tool_parser("devstack", "Boot or inspect the stack that an application declares.", end)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        summary = command.SUMMARY
        command.add_arguments(
            commands.add_parser(name, help=summary, description=summary, epilog=end)
        )
    return parser
