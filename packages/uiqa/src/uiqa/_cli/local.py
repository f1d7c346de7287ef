"""The long way: parsing a command line that no daemon has taken, and running it here."""

from uiqa._commands.local.named_run import NamedRun
from uiqa._commands.local.shell import Shell
from uiqa._commands.table import GRAMMAR
from uiqa._common import console
from uiqa._errors import CheckError, UiqaError
from uiqa._protocol import client
from uiqa._protocol.results import Result, to_json


def run(argv: list[str], *, daemon_lost: bool) -> int:
    return console.run("uiqa", argv, lambda: _run(argv, daemon_lost), (UiqaError, OSError))


def _run(argv: list[str], daemon_lost: bool) -> int:
    asked = GRAMMAR.parse(argv or ["--help"])
    named = NamedRun(asked.instance)
    if daemon_lost:
        raise named.lost()
    if asked.command.kind != "local":
        advice = f"Start it with `uiqa up{named.option}`"
        raise UiqaError(f"{named} is not running in {named.project}. {advice}")
    try:
        result: Result | int = asked.perform(Shell(named, argv, asked.json, GRAMMAR))
    except CheckError as error:
        console.report("uiqa", argv, str(error))
        return 1
    if isinstance(result, int):
        return result
    answer = {"ok": True, **result.data}
    client.write(1, (to_json(answer) if asked.json else result.text) + "\n")
    return 0 if answer["ok"] else 1
