"""Turning a command's errors into one message and an exit status."""

import traceback
from collections.abc import Callable, Sequence

from devstack._common import console
from devstack._layers.process.errors import ProcessError
from devstack._model.errors import ConfigError, DevstackError, PlanError


class UsageError(DevstackError):
    """The command cannot do what its arguments ask."""


_MISTAKES = (UsageError, PlanError, ConfigError)
_SURROUNDINGS = (ImportError, OSError, ProcessError)
_PLUMBING = ("devstack", "asyncio", "concurrent", "contextlib", "importlib")


def reported(argv: Sequence[str], command: Callable[[], int]) -> int:
    """Show an error in the application's code with its traceback from where that code begins."""

    def run() -> int:
        try:
            return command()
        except (*_MISTAKES, console.UsageError):
            raise
        except Exception as error:
            trace = error.__traceback__
            while trace and _is_plumbing(trace.tb_frame.f_globals.get("__name__", "")):
                trace = trace.tb_next
            if trace is None and not isinstance(error, SyntaxError):
                raise
            traceback.print_exception(type(error), error, trace)
            if console.wants_json(argv):
                console.report("devstack", argv, str(error) or repr(error))
            return 2

    return console.run("devstack", argv, run, _MISTAKES + _SURROUNDINGS)


def _is_plumbing(module: str) -> bool:
    return module.partition(".")[0] in _PLUMBING


def described(error: BaseException) -> str:
    """Return a layer's error as text. That of a program needs no traceback."""
    if isinstance(error, ProcessError):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()
