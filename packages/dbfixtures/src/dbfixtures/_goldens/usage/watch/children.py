"""The hooks that see child processes, and that make the Python ones report too.

A child is given a folder on its PYTHONPATH, whose sitecustomize.py starts the watch, and a variable
that names the logs. Each launch has a token. A child that does not report it was not watched.
"""

import functools
import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .causes import Cause, alone, listeners

VARIABLE = "DBFIXTURES_WATCH"
_STARTUP = os.path.join(os.path.dirname(__file__), "startup")

logs: list[str] = []
"""The files to which this process reports, and its children are to report."""


def _additions(env: Mapping[str, Any], token: str) -> dict[str, str]:
    python_path = os.fsdecode(env["PYTHONPATH"]) if "PYTHONPATH" in env else None
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [_STARTUP, python_path])),
        VARIABLE: json.dumps([token, python_path, logs]),
    }


def prepare_inheritance(token: str = "") -> None:
    """Set what `os.system` and multiprocessing hand on, while `os.environ` stays as it is."""
    with alone():
        for name, value in _additions(os.environ, token).items():
            if logs or name in os.environ:
                os.putenv(name, value if logs else os.environ[name])
            else:
                os.unsetenv(name)


def _launched(cause: Cause, command: str | list[str], folder: Any = None) -> str:
    """Report a child and return its token. A command that is one string is for a shell."""
    if cause.is_tool:
        return ""
    token = os.urandom(8).hex()
    cause.tell("launch", token, [command, os.path.abspath(os.fsdecode(folder or "."))])
    return token


def _ran_shell(cause: Cause, command: Any) -> None:
    token = _launched(cause, os.fsdecode(command))
    if logs:
        prepare_inheritance(token)


def _ran_directly(cause: Cause, program: Any, *rest: object) -> None:
    _launched(cause, [os.fsdecode(program)])


HANDLERS: dict[str, Callable[..., None]] = {
    "os.system": _ran_shell,
    "os.exec": _ran_directly,
    "os.posix_spawn": _ran_directly,
}


def watching_popen(original: Callable[..., None]) -> Callable[..., None]:
    """Wrap `Popen.__init__`. Its audit event would not let us add to the child's environment."""

    @functools.wraps(original)
    def start(self: Any, args: Any, *more: Any, **options: Any) -> None:
        if not listeners:
            return original(self, args, *more, **options)
        with alone():
            cause = Cause(sys._getframe(1))
            single = isinstance(args, str | bytes | os.PathLike)
            args = args if single else list(args)
            words = [os.fsdecode(word) for word in ([args] if single else args)]
            if options.get("executable"):
                words[:1] = [os.fsdecode(options["executable"])]
            command = " ".join(words) if options.get("shell") else words
            token = _launched(cause, command, options.get("cwd"))
            env = os.environ if options.get("env") is None else options["env"]
            if token and env is not os.environ and len(env) > len(os.environ) / 2:
                cause.tell("handed", "")
            if token and logs and not more:
                options["env"] = {**env, **_additions(env, token)}
            return original(self, args, *more, **options)

    return start
