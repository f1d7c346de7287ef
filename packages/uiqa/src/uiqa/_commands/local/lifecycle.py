"""The commands that start a daemon, stop it, or look at it from outside."""

from uiqa._commands.local.named_run import NamedRun
from uiqa._commands.local.shell import Shell
from uiqa._errors import UiqaError
from uiqa._protocol import client
from uiqa._protocol.command import CONFIG, TIMEOUT, argument, flag, number, takes
from uiqa._protocol.results import Result
from uiqa._secrets.logs import safe_end
from uiqa._services.logs import tail


@takes(
    argument("command", "in place of app.command", nargs="*"),
    argument("--seed", "start from this seed"),
    argument("--path", "the first page, in place of /"),
    argument("--window", "attach to the app's own window", choices=["webkitgtk", "chromium"]),
    flag("--display", "give the app a private display, and drive its page in a browser"),
    number("--port", "a fixed port, in place of a free one"),
    TIMEOUT,
    CONFIG,
)
def up(shell: Shell, **_: object) -> int:
    """Start the app and its page."""
    # The new daemon parses the same command line, and acts on its arguments.
    run, status = shell.run, None
    run.spawn()
    try:
        if channel := client.connect(str(run.folder)):
            status = client.forward(channel, shell.argv)
    finally:
        if status != 0:
            run.stop()
    if status is None:
        raise run.lost()
    return status


@takes()
def down(shell: Shell) -> Result:
    """Stop everything, if anything is running."""
    stopped = shell.run.stop()
    return Result("stopped" if stopped else "nothing was running", {"stopped": stopped})


@takes()
def status(shell: Shell) -> Result:
    """Say what is running, and exit with 1 if the app is not."""
    run = shell.run
    others = [NamedRun(folder.name) for folder in sorted(run.folder.parent.glob("[!.]*/"))]
    names = [other.name for other in others if other.name != run.name and other.is_running]
    also = [f"also running: {', '.join(names)} (see --name)"] if names else []
    running = run.is_running
    record = run.record() if running else None
    if record is None:
        state = "starting" if running else "down"
        data = {"ok": False, "state": state, "others": names}
        return Result("\n".join([f"{run} is {state}", *also]), data)
    lines = [
        f"{name}: " + ", ".join(filter(None, [each["url"], each["fate"] or f"pid {each['pid']}"]))
        for name, each in record["services"].items()
        if each["pid"]
    ]
    lines += [f"{name}: {url}" for name, url in record["databases"].items()]
    lines += [f"{key}: {record[key]}" for key in ("home", "browser")]
    healthy = not record["dead"]
    data = {"ok": healthy, "state": "up" if healthy else "broken", "others": names, **record}
    return Result("\n".join([f"{run} is {data['state']}", *lines, *also]), data)


@takes(argument("service", "by default, each one", nargs="?"), number("--lines", "how many", 50))
def logs(shell: Shell, service: str | None, lines: int) -> Result:
    """Show the end of a log."""
    known = {file.stem: file for file in sorted(shell.run.folder.glob("*.log"))}
    if not known or (service and service not in known):
        raise UiqaError(
            f"there is no log of {service or shell.run}. Logs: {', '.join(known) or 'none'}"
        )
    ends = {
        name: tail(known[name], lines, end=safe_end(known[name], is_running=shell.run.is_running))
        for name in ([service] if service else known)
    }
    parts = [f"==> {name} <==\n{end}" if len(ends) > 1 else end for name, end in ends.items()]
    return Result("\n\n".join(parts), {"logs": ends})
