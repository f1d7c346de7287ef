"""The commands that do not go to a running daemon."""

import json
import re
import shlex
from importlib.resources import files
from pathlib import Path

from uiqa._commands.local.named_run import Instance
from uiqa._errors import CheckError, UiqaError
from uiqa._protocol import client
from uiqa._protocol.grammar import Invocation, parse
from uiqa._protocol.request import Result, to_json
from uiqa._services import logs


def run(argv: list[str], *, as_json: bool, daemon_lost: bool) -> int:
    if argv == ["--version"]:
        from importlib.metadata import version

        print("uiqa", version("uiqa"))
        return 0
    try:
        command = parse(argv or ["--help"])
        instance = Instance(command.instance)
        if daemon_lost:
            raise _lost(instance)
        if command.name == "up":
            return _up(instance, argv)
        result = _perform(command, instance)
    except (CheckError, UiqaError, OSError) as error:
        if as_json:
            client.write(1, to_json({"ok": False, "error": str(error)}) + "\n")
        else:
            client.write(2, f"uiqa: {error}\n")
        return 1 if isinstance(error, CheckError) else 2
    answer = {"ok": True, **result.data}
    client.write(1, (to_json(answer) if as_json else result.text) + "\n")
    return 0 if answer["ok"] else 1


def _perform(command: Invocation, instance: Instance) -> Result:
    match command.name:
        case "down":
            stopped = instance.stop()
            return Result("stopped" if stopped else "nothing was running", {"stopped": stopped})
        case "status":
            return _status(instance)
        case "logs":
            return _logs(instance, **command.arguments)
        case "init":
            return _init(**command.arguments)
        case "doctor":
            from uiqa._commands.local.doctor import doctor

            return doctor(instance.project, **command.arguments)
        case "seed":
            from uiqa._commands.local.seeding import seed

            return seed(instance.project, quiet=command.json, **command.arguments)
        case "fixtures":
            from uiqa._commands.local.project import fixtures

            return fixtures(instance.project, **command.arguments)
        case "bindings-check":
            from uiqa._bindings.check import bindings_check

            return bindings_check(instance.project, **command.arguments)
    raise UiqaError(
        f"{instance} is not running in {instance.project}. Start it with `uiqa up{instance.option}`"
    )


def _lost(instance: Instance) -> UiqaError:
    # Playwright's driver writes there too, and complains whenever the daemon ends before it.
    found = logs.Tracebacks(instance.folder / "daemon.out").new()
    output = "\n".join(each for each in found if each.startswith("Traceback"))
    return UiqaError(f"the daemon was stopped, or died, in the middle of that\n{output}".strip())


def _up(instance: Instance, argv: list[str]) -> int:
    instance.spawn()
    status = None
    try:
        if channel := client.connect(str(instance.folder)):
            status = client.forward(channel, argv)
    finally:
        if status != 0:
            instance.stop()
    if status is None:
        raise _lost(instance)
    return status


def _status(instance: Instance) -> Result:
    others = [Instance(folder.name) for folder in sorted(instance.folder.parent.glob("[!.]*/"))]
    names = [other.name for other in others if other.name != instance.name and other.is_running]
    also = [f"also running: {', '.join(names)} (see --name)"] if names else []
    running = instance.is_running
    record = instance.record() if running else None
    if record is None:
        state = "starting" if running else "down"
        data = {"ok": False, "state": state, "others": names}
        return Result("\n".join([f"{instance} is {state}", *also]), data)
    lines = [
        f"{name}: " + ", ".join(filter(None, [each["url"], each["fate"] or f"pid {each['pid']}"]))
        for name, each in record["services"].items()
        if each["pid"]
    ]
    lines += [f"{key}: {record[key]}" for key in ("home", "browser")]
    healthy = not record["dead"]
    data = {"ok": healthy, "state": "up" if healthy else "broken", "others": names, **record}
    return Result("\n".join([f"{instance} is {data['state']}", *lines, *also]), data)


def _logs(instance: Instance, service: str | None, lines: int) -> Result:
    known = {file.stem: file for file in sorted(instance.folder.glob("*.log"))}
    if not known or (service and service not in known):
        raise UiqaError(
            f"there is no log of {service or instance}. Logs: {', '.join(known) or 'none'}"
        )
    ends = {name: logs.tail(known[name], lines) for name in ([service] if service else known)}
    parts = [f"==> {name} <==\n{end}" if len(ends) > 1 else end for name, end in ends.items()]
    return Result("\n\n".join(parts), {"logs": ends})


def _init(command: list[str]) -> Result:
    file = Path("uiqa.toml").absolute()
    line = " ".join(w if re.fullmatch(r"[\w@%+=:,./{}-]+", w) else shlex.quote(w) for w in command)
    setting = f"command = {json.dumps(line, ensure_ascii=False)}"
    template = files(__package__).joinpath("template.toml").read_text("utf-8")
    if command:
        template = template.replace('# command = "python -m myapp --port {port}"', setting)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(template)
    except FileExistsError:
        raise UiqaError(f"{file} exists already") from None
    advice = "Next: `uiqa up`" if command else "Set app.command in it, then run `uiqa up`"
    return Result(f"wrote {file}. {advice}", {"file": str(file)})
