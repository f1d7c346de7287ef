"""Running steps as a script, and keeping them as a spec."""

import re

from uiqa._driver.session import Session
from uiqa._errors import UiqaError
from uiqa._files import read_text
from uiqa._protocol.command import (
    Caller,
    argument,
    command,
    flag,
)
from uiqa._protocol.results import Result


@command(
    "batch 'click e7' 'expect text=Done'",
    "run many steps, up to the first failure",
    argument("steps", "by default, the lines of standard input", nargs="*"),
    argument("--file", "a script, with a step on each line"),
    kind="script",
)
def batch(caller: Caller, steps: list[str], file: str | None) -> list[str]:
    if steps and file:
        raise UiqaError("give steps or --file, not both")
    if file:
        return read_text(caller.cwd / file).split("\n")
    if steps not in ([], ["-"]):
        return steps
    try:
        return re.split(r"\r\n?|\n", caller.read_input().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UiqaError("the steps are not UTF-8") from None


@command("mark", "forget the steps so far, so that `promote` begins here")
def mark(session: Session, _: Caller) -> Result:
    session.promoter.mark()
    return Result("marked: `uiqa promote` will begin here")


@command(
    "promote tests/e2e/test_scan.py",
    "write the steps as a pytest spec, and prove it",
    argument("file", "where to write it"),
    flag("--force", "replace that file"),
    waits_for="process",
)
def promote(session: Session, caller: Caller, file: str, force: bool) -> Result:
    return session.promoter.promote(caller, file, force)
