"""Parsing command lines and scripts of steps. No I/O."""

import argparse
import functools
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from uiqa._errors import UiqaError
from uiqa._protocol.client import LOCAL
from uiqa._protocol.command import COMMANDS

_MANUAL = Path(__file__).parents[1] / ".agents/skills/uiqa/SKILL.md"
_EPILOG = f"""\
examples:
  uiqa up -- python -m myapp --port {{port}}
  uiqa snapshot
  uiqa click e7
  uiqa wait-event scan.finished
  uiqa expect "text=31 tracks"
  uiqa promote tests/e2e/test_scan.py
  uiqa down

exit status: 0 fine, 1 the step or check failed, 2 could not run
manual for agents: {_MANUAL}"""


@dataclass(frozen=True)
class Invocation:
    name: str
    arguments: dict[str, Any]
    json: bool
    instance: str | None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UiqaError(f"{message}\n{self.format_usage().strip()}")


def _add_common(parser: argparse.ArgumentParser, default: Any) -> None:
    parser.add_argument("--json", action="store_true", default=default, help="print JSON")
    summary = "which instance, if several run (or set UIQA_NAME)"
    parser.add_argument("--name", dest="instance", metavar="NAME", default=default, help=summary)


@functools.cache
def _parsers() -> tuple[_Parser, Mapping[str, _Parser]]:
    plain: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    description = "Start an app headless, drive it, await its events, and keep the run as a test."
    parser = _Parser("uiqa", description=description, epilog=_EPILOG, **plain)
    # Only listed here: `uiqa --version` is answered before any parsing.
    parser.add_argument(
        "--version", action="store_true", default=argparse.SUPPRESS, help="show the version"
    )
    _add_common(parser, None)
    commands = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
    for example, (summary, *arguments) in COMMANDS.items():
        command = commands.add_parser(
            example.split()[0],
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"example: uiqa {example}",
            **plain,
        )
        for name, options in arguments:
            command.add_argument(name, **options)
        _add_common(command, argparse.SUPPRESS)
    return parser, commands.choices


def parse(argv: Sequence[str]) -> Invocation:
    """Everything after the first `--` is passed on as it stands, a second `--` included."""
    words = list(argv)
    split = words.index("--") if "--" in words else len(words)
    words, rest = words[:split], words[split + 1 :]
    stand_ins = {f"\0{word}": word for word in rest if word.startswith("-")}
    # argparse would take `-hello` for -h, and end the daemon with its help.
    if dashed := [word for word in words if word.startswith("-h") and word != "-h"]:
        raise UiqaError(f"put -- before {shlex.quote(dashed[0])}, which begins with a dash")
    words += [f"\0{word}" if word.startswith("-") else word for word in rest]

    def restored(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(restored, value))
        return stand_ins.get(value, value) if isinstance(value, str) else value

    parser, commands = _parsers()
    parsed, extra = parser.parse_known_args(words)
    if extra:  # There may be an option between two operands, which only a command's parser allows.
        words.remove(parsed.name)
        common = argparse.Namespace(name=parsed.name, json=None, instance=None)
        parsed, extra = commands[parsed.name].parse_known_intermixed_args(words, common)
    if "version" in parsed:
        raise UiqaError("--version goes alone")
    arguments = {key: restored(value) for key, value in vars(parsed).items()}
    if extra:
        raise UiqaError(
            f"{parsed.name} does not take {shlex.join(restored(extra))}. Quote text that has "
            f"spaces, put -- before any that begins with a dash, or see `uiqa {parsed.name} --help`"
        )
    name, as_json, instance = (arguments.pop(key) for key in ("name", "json", "instance"))
    return Invocation(name, arguments, bool(as_json), instance)


def parse_steps(lines: Sequence[str]) -> list[Invocation]:
    """Read a whole script, so that a mistake in its last line is found before the first runs."""
    steps = []
    for number, line in enumerate(lines, start=1):
        # A `#` later in a line is a selector.
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                words = shlex.split(line)
                if {"-h", "--help"} & set(words[: [*words, "--"].index("--")]):
                    raise UiqaError("--help is not a step")
                step = parse(words[words[0] == "uiqa" :])
                if step.name in (*LOCAL, "batch") or step.instance:
                    raise UiqaError(
                        f"{'--name' if step.instance else step.name} cannot be in a step"
                    )
            except (UiqaError, ValueError) as error:
                raise UiqaError(f"line {number}: {error}") from None
            steps.append(step)
    if not steps:
        raise UiqaError("there are no steps")
    return steps
