"""The commands that work on the project, and need no daemon."""

import json
import re
import shlex
import sys
from pathlib import Path

from uiqa._commands.local.shell import Shell
from uiqa._errors import UiqaError
from uiqa._protocol import client
from uiqa._protocol.command import CONFIG, argument, flag, takes
from uiqa._protocol.results import Result


@takes(argument("command", "the app's command", nargs="*"))
def init(_: Shell, command: list[str]) -> Result:
    """Write a commented uiqa.toml."""
    file = Path("uiqa.toml").absolute()
    line = " ".join(w if re.fullmatch(r"[\w@%+=:,./{}-]+", w) else shlex.quote(w) for w in command)
    setting = f"command = {json.dumps(line, ensure_ascii=False)}"
    template = Path(__file__).with_name("template.toml").read_text("utf-8")
    if command:
        template = template.replace('# command = "python -m myapp --port {port}"', setting)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(template)
    except FileExistsError:
        raise UiqaError(f"{file} exists already") from None
    advice = "Next: `uiqa up`" if command else "Set app.command in it, then run `uiqa up`"
    return Result(f"wrote {file}. {advice}", {"file": str(file)})


@takes(CONFIG)
def doctor(shell: Shell, config: str | None) -> Result:
    """Check that this machine can run the project."""
    from uiqa._commands.local.doctor import examine

    return examine(shell.run.project, lambda: shell.config(config))


@takes(argument("seeds", "by default, each one", nargs="*", metavar="NAME"), CONFIG)
def seed(shell: Shell, config: str | None, seeds: list[str]) -> Result:
    """Build a seed by running the app."""
    from uiqa._commands.local.seeding import build

    settings = shell.config(config)
    if not (names := seeds or list(settings.seeds)):
        raise UiqaError("uiqa.toml declares no [seeds.NAME]")
    built = {name: str(build(settings, name, shell.grammar, quiet=shell.json)) for name in names}
    lines = [f"built the seed {name!r} in {folder}" for name, folder in built.items()]
    return Result("\n".join(lines), {"seeds": built})


@takes(argument("names", "by default, each one", nargs="*", metavar="NAME"), CONFIG)
def bindings_check(shell: Shell, config: str | None, names: list[str]) -> Result:
    """Fail, with a diff, if the generated bindings are out of date."""
    from uiqa._bindings.check import check_all

    return check_all(shell.config(config), names)


@takes(
    argument("sets", "by default, each one", nargs="*", metavar="NAME"),
    flag("--check", "build nothing, and exit with 1 if one is missing, stale or edited"),
    flag("--force", "build even what is up to date"),
    CONFIG,
)
def fixtures(shell: Shell, config: str | None, sets: list[str], check: bool, force: bool) -> Result:
    """Build the project's fixture sets."""
    from uiqa._config import chosen
    from uiqa._fixture_sets.building import Builder

    if check and force:
        raise UiqaError("--check builds nothing, so it does not go with --force")
    settings = shell.config(config)
    lines, found = [], {}
    for name in chosen("fixtures", settings.fixtures, sets):
        builder, fault, reason = Builder(settings, name), None, None
        if check:
            fault = builder.fault()
        else:
            with builder.built(force=force, progress=_progress) as reason:
                pass
        if fault:
            rebuild = ["uiqa", "fixtures", name, *(["--config", config] if config else [])]
            lines.append(f"{name} is {fault}. Run `{shlex.join(rebuild)}`")
        elif reason:
            why = "" if reason in ("not built", "forced") else f". It was {reason}"
            lines.append(f"built {name} in {builder.folder}{why}")
        else:
            lines.append(f"{name} is up to date in {builder.folder}")
        cases = {case: str(builder.folder / case) for case in builder.declared.cases}
        found[name] = {"built": bool(reason), "fault": fault, "cases": cases}
    ok = not any(each["fault"] for each in found.values())
    return Result("\n".join(lines), {"ok": ok, "sets": found})


def _progress(line: str) -> None:
    if sys.stderr.isatty():
        client.write(2, f"{line}\n")
