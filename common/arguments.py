"""The parser of a tool's command line."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from .console import UsageError


class Parser(argparse.ArgumentParser):
    """Keeps the line breaks in its help, and raises a mistake for `console.run` to report."""

    def __init__(self, **options: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(self.prog, message, self.format_usage())


def tool_parser(tool: str, description: str, epilog: str, **options: Any) -> Parser:
    """Return a tool's top parser, which has `--version`. Its subparsers are of the same class."""
    parser = Parser(prog=tool, description=description, epilog=epilog, **options)
    parser.add_argument(
        "--version", action=_Version, nargs=0, default=argparse.SUPPRESS, help="show the version"
    )
    return parser


def epilog(tool: str, examples: str, *, failure: str, trouble: str = "could not run") -> str:
    """End a tool's help with its examples, what 1 and 2 mean, and where its manual is."""
    manual = Path(__file__).parents[1] / f".agents/skills/{tool}/SKILL.md"
    return (
        f"examples:\n{examples.rstrip()}\n\nexit status: 0 fine, 1 {failure}, 2 {trouble}\n"
        f"manual for agents: {manual}"
    )


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Slow to import.

        print(parser.prog, version(parser.prog))
        parser.exit()
