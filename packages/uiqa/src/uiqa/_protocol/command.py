"""Every command and its arguments. The shell, `batch` and seeds all speak this."""

from typing import Any

ACTIONS = {"call", "click", "emit", "eval", "exec", "fill", "hover", "press", "select", "upload"}
"""After these, the page is given a moment to show what follows."""
DATA = {"call", "eval", "events", "exec", "screenshot", "snapshot", "sql"}
"""These keep standard output for their result."""

_Argument = tuple[str, dict[str, Any]]


def _argument(name: str, summary: str, **options: Any) -> _Argument:
    return name, {"help": summary, **options}


def _flag(name: str, summary: str) -> _Argument:
    return _argument(name, summary, action="store_true")


def _number(name: str, summary: str, default: int | None = None) -> _Argument:
    summary += f" (by default {default})" if default else ""
    return _argument(name, summary, type=count, metavar="N", default=default)


def count(text: str) -> int:  # argparse puts these two names in its errors.
    seconds(text)
    return int(text)


def seconds(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError
    return float(text)


_CONFIG = _argument("--config", "in place of the nearest uiqa.toml", metavar="FILE")
_EVENT = "a name, which may have wildcards"
_TARGET = _argument("target", "a ref from a snapshot, or any Playwright selector")
_TIMEOUT = _argument("--timeout", "how long to wait", type=seconds, metavar="SECONDS")
_STATES = ("hidden", "checked", "unchecked", "enabled", "disabled", "focused")

# An example, whose first word is the command: its summary, and its arguments.
COMMANDS: dict[str, tuple[Any, ...]] = {
    "init -- npm run dev -- --port {port}": (
        "write a commented uiqa.toml",
        _argument("command", "the app's command", nargs="*"),
    ),
    "up -- python -m myapp --port {port}": (
        "start the app and its page",
        _argument("command", "in place of app.command", nargs="*"),
        _argument("--seed", "start from this seed"),
        _argument("--path", "the first page, in place of /"),
        _argument("--window", "attach to the app's own window", choices=["webkitgtk", "chromium"]),
        _flag("--display", "give the app a private display, and drive its page in a browser"),
        _number("--port", "a fixed port, in place of a free one"),
        _TIMEOUT,
        _CONFIG,
    ),
    "down": ("stop everything, if anything is running",),
    "restart": (
        "stop and start the app, and keep its data",
        _flag("--fresh", "begin again with a new home, and forget the steps"),
    ),
    "status": ("say what is running, and exit with 1 if the app is not",),
    "logs api --lines 200": (
        "show the end of a log",
        _argument("service", "by default, each one", nargs="?"),
        _number("--lines", "how many", 50),
    ),
    "doctor": ("check that this machine can run the project", _CONFIG),
    "seed library": (
        "build a seed by running the app",
        _argument("seeds", "by default, each one", nargs="*", metavar="NAME"),
        _CONFIG,
    ),
    "fixtures library": (
        "build the project's fixture sets",
        _argument("sets", "by default, each one", nargs="*", metavar="NAME"),
        _flag("--check", "build nothing, and exit with 1 if one is missing, stale or edited"),
        _flag("--force", "build even what is up to date"),
        _CONFIG,
    ),
    "bindings-check": (
        "fail, with a diff, if the generated bindings are out of date",
        _argument("names", "by default, each one", nargs="*", metavar="NAME"),
        _CONFIG,
    ),
    "snapshot e12 --depth 3": (
        "show the accessibility tree, with refs",
        _argument("target", "show only this element", nargs="?"),
        _number("--depth", "how many levels"),
        _number("--limit", "how many lines", 300),
    ),
    "screenshot home.png": (
        "save a picture, and print its path",
        _argument("file", "by default, one in .uiqa", nargs="?"),
        _argument("--of", "only this element", dest="target"),
        _flag("--full-page", "beyond the viewport too"),
        _flag("--screen", "the whole private display, with native menus and dialogs"),
    ),
    "audit": (
        "list the controls with no accessible name, or with one that they share",
        _argument("target", "look only inside this element", nargs="?"),
    ),
    "goto /settings": ("open an address", _argument("url", "a path of the app, or a whole URL")),
    "reload": ("load the page again",),
    "tab 2": ("list the tabs, or go to one", _argument("number", "from 1", nargs="?", type=count)),
    "click e7": (
        "click an element",
        _TARGET,
        _flag("--double", "twice"),
        _flag("--right", "with the right button"),
    ),
    "hover e7": ("move the pointer over an element", _TARGET),
    "fill e5 --env PASSWORD": (
        "replace a field's text",
        _TARGET,
        _argument("text", "put -- before it if it begins with a dash", nargs="?"),
        _argument("--env", "take the text from this variable, and never show it", metavar="VAR"),
    ),
    "press e5 Enter": (
        "press a key",
        _argument("target", "by default, whatever has the focus", nargs="?"),
        _argument("key", "such as Enter, Tab or Control+a"),
    ),
    "select e9 Large": (
        "choose among a select's options",
        _TARGET,
        _argument("options", "labels or values", nargs="+"),
    ),
    "upload e4 cover.png": (
        "give files to a file field, or to its button",
        _TARGET,
        _argument("files", "their paths", nargs="+"),
    ),
    "eval document.title": (
        "run JavaScript, and print its result",
        _argument("expression", "a promise is awaited"),
        _TIMEOUT,
    ),
    "dialog accept": (
        "say how to answer the next dialog",
        _argument("answer", "with no answer, one is dismissed", choices=["accept", "dismiss"]),
        _argument("text", "for a prompt", nargs="?"),
    ),
    "viewport 390x844": ("resize the page", _argument("size", "WIDTHxHEIGHT")),
    'expect "text=31 tracks"': (
        "wait until an element shows, or is as said",
        _argument("target", _TARGET[1]["help"], nargs="?"),
        _argument("--text", "it contains this"),
        _argument("--value", "the field holds this"),
        _argument("--count", "so many match", type=int, metavar="N"),
        *(_flag(f"--{state}", f"it is {state}") for state in _STATES),
        _argument("--url", "the page is at this path or URL"),
        _argument("--title", "the page has this title"),
        _TIMEOUT,
    ),
    "events 'scan.*'": (
        "list what the backend has pushed",
        _argument("event", _EVENT, nargs="?", default="*"),
        _number("--limit", "how many", 50),
    ),
    "wait-event saved --match id=7": (
        "wait for an event since the last action",
        _argument("event", _EVENT),
        _argument("--match", "JSON or KEY=VALUE that its payload has", action="append", default=[]),
        _number("--count", "wait for so many"),
        _TIMEOUT,
    ),
    """emit saved '{"id": 7}'""": (
        "hand the page an event",
        _argument("event", "its name"),
        _argument("payload", "JSON", nargs="?"),
        _argument("--via", "a channel's kind, a part of its URL, or `backend` for the real bus"),
    ),
    "call api.add 2 3": (
        "call a function of the page, and await it",
        _argument("method", "its dotted name"),
        _argument("arguments", "JSON, or plain words", nargs="*"),
        _TIMEOUT,
    ),
    "state save signed-in": (
        "save or restore databases, cookies and web storage",
        _argument("action", "what to do", choices=["save", "restore", "list"]),
        _argument("state", "its name", nargs="?"),
    ),
    "sql 'SELECT * FROM tracks WHERE id = ?' 7": (
        "run one statement on the app's database",
        _argument("statement", "it is committed"),
        _argument("params", "JSON, or plain words", nargs="*"),
        _argument("--database", "which file, if there are several"),
    ),
    "exec -- cp song.mp3 {home}/music": (
        "run a command in the app's environment",
        _argument("command", "placeholders are filled in", nargs="+"),
        _TIMEOUT,
    ),
    "batch 'click e7' 'expect text=Done'": (
        "run many steps, up to the first failure",
        _argument("steps", "by default, the lines of standard input", nargs="*"),
        _argument("--file", "a script, with a step on each line"),
    ),
    "mark": ("forget the steps so far, so that `promote` begins here",),
    "promote tests/e2e/test_scan.py": (
        "write the steps as a pytest spec, and prove it",
        _argument("file", "where to write it"),
        _flag("--force", "replace that file"),
    ),
}
