"""Parsing command lines and scripts of steps. No I/O."""

import argparse
import functools
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from uiqa._common.arguments import Parser, epilog
from uiqa._errors import UiqaError
from uiqa._protocol.client import glance
from uiqa._protocol.command import Command, Invocation

_DESCRIPTION = "Start an app headless, drive it, await its events, and keep the run as a test."
_EXAMPLES = """\
  uiqa up -- python -m myapp --port {port}
  uiqa snapshot
  uiqa click e7
  uiqa wait-event scan.finished
  uiqa expect "text=31 tracks"
  uiqa promote tests/e2e/test_scan.py
  uiqa down"""


class _Parser(Parser):
    def error(self, message: str) -> NoReturn:
        raise UiqaError(f"{message}\n{self.format_usage().strip()}")


class Grammar:
    def __init__(self, commands: Sequence[Command]) -> None:
        self._commands = {each.name: each for each in commands}
        self._parsers = functools.cache(self._build)

    def _build(self, only: str | None) -> tuple[_Parser, Mapping[str, _Parser]]:
        end = epilog("uiqa", _EXAMPLES, failure="the step or check failed")
        parser = _Parser(prog="uiqa", description=_DESCRIPTION, epilog=end, allow_abbrev=False)
        # Only listed here: `uiqa --version` is answered before any parsing.
        parser.add_argument(
            "--version", action="store_true", default=argparse.SUPPRESS, help="show the version"
        )
        _add_common(parser, None)
        parsers = parser.add_subparsers(dest="name", required=True, metavar="COMMAND")
        for each in [self._commands[only]] if only else self._commands.values():
            about = each.action.function.__doc__ or ""
            own = parsers.add_parser(
                each.name,
                help=about[:1].lower() + about[1:-1],
                description=about,
                epilog=f"example: uiqa {each.example}",
                allow_abbrev=False,
            )
            for name, options in each.action.arguments:
                own.add_argument(name, **options)
            _add_common(own, argparse.SUPPRESS)
        return parser, parsers.choices

    def parse(self, argv: Sequence[str]) -> Invocation:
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

        # Building the parsers of all the other commands would slow `uiqa status` by a tenth.
        named = glance(words)[0]
        parser, parsers = self._parsers(named if named in self._commands else None)
        parsed, extra = parser.parse_known_args(words)
        if extra:  # Only a command's own parser allows an option between two operands.
            words.remove(parsed.name)
            common = argparse.Namespace(name=parsed.name, json=None, instance=None)
            parsed, extra = parsers[parsed.name].parse_known_intermixed_args(words, common)
        if "version" in parsed:
            raise UiqaError("--version goes alone")
        arguments = {key: restored(value) for key, value in vars(parsed).items()}
        if extra:
            # What was meant for a field may be a password.
            is_text = parsed.name in ("fill", "type")
            what = "all of that" if is_text else shlex.join(restored(extra))
            raise UiqaError(
                f"{parsed.name} does not take {what}. Quote text that has "
                "spaces, put -- before any that begins with a dash, or see "
                f"`uiqa {parsed.name} --help`"
            )
        name, as_json, instance = (arguments.pop(key) for key in ("name", "json", "instance"))
        return Invocation(self._commands[name], arguments, bool(as_json), instance)

    def parse_steps(self, lines: Sequence[str]) -> list[Invocation]:
        """Read a whole script, so that any mistake in it is found before its first step runs."""
        steps = []
        for number, line in enumerate(lines, start=1):
            # A `#` later in a line is a selector.
            if line.strip() and not line.lstrip().startswith("#"):
                try:
                    words = shlex.split(line)
                    if {"-h", "--help"} & set(words[: [*words, "--"].index("--")]):
                        raise UiqaError("--help is not a step")
                    step = self.parse(words[words[0] == "uiqa" :])
                    if step.command.kind != "step" or step.instance:
                        word = "--name" if step.instance else step.command.name
                        raise UiqaError(f"{word} cannot be in a step")
                except (UiqaError, ValueError) as error:
                    raise UiqaError(f"line {number}: {error}") from None
                steps.append(step)
        if not steps:
            raise UiqaError("there are no steps")
        return steps


def _add_common(parser: argparse.ArgumentParser, default: Any) -> None:
    parser.add_argument("--json", action="store_true", default=default, help="print JSON")
    summary = "which instance, if several run (or set UIQA_NAME)"
    parser.add_argument("--name", dest="instance", metavar="NAME", default=default, help=summary)
