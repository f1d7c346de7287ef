"""The command line: its commands, and turning mistakes into one message and an exit status."""

import argparse
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from devstack._cli import plan, up
from devstack._cli.target import UsageError
from devstack._layers.process.runner import ProcessError
from devstack._model.errors import ConfigError, PlanError

_MANUAL = Path(__file__).parents[1] / ".agents/skills/devstack/SKILL.md"
_EPILOG = f"""\
examples:
  devstack up shop.stack:app --config shop.toml --host 0.0.0.0 --port 8000
  devstack up shop.stack:app --dev --reload
  devstack plan shop.stack:app --skip cache --mermaid

exit status: 0 fine, 1 a layer crashed or failed to close, 2 could not start
manual for agents: {_MANUAL}"""


class _Command(Protocol):
    """A module of this package."""

    SUMMARY: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...
    def run(self, arguments: argparse.Namespace, argv: Sequence[str]) -> int: ...


_COMMANDS: dict[str, _Command] = {"up": up, "plan": plan}

_MISTAKES = (UsageError, PlanError, ConfigError)
_SURROUNDINGS = (ImportError, OSError, ProcessError)
_PLUMBING = ("devstack", "asyncio", "concurrent", "contextlib", "importlib")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments, argv)
    except Exception as error:
        _print_error(error)
        return 2
    except KeyboardInterrupt:
        return 130
    return status


def _print_error(error: Exception) -> None:
    """Show a traceback from where the application's code begins. A mistake needs none."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _PLUMBING:
        trace = trace.tb_next
    if isinstance(error, _MISTAKES) or (trace is None and isinstance(error, _SURROUNDINGS)):
        print(f"devstack: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    elif trace is None and not isinstance(error, SyntaxError):
        traceback.print_exception(error)
    else:
        traceback.print_exception(type(error), error, trace)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="devstack",
        description="Boot or inspect the stack that an application declares.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"devstack {version('devstack')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in _COMMANDS.items():
        own = commands.add_parser(
            name,
            help=command.SUMMARY,
            description=command.SUMMARY,
            epilog=_EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        command.add_arguments(own)
        own.set_defaults(run=command.run)
    return parser
