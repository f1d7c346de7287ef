"""The arguments that `process` and `job` have in common. Most may depend on other layers."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from devstack._common import folders
from devstack._engine.seat import Seat, current_seat
from devstack._layers.process.attendant import attendant
from devstack._layers.process.handle import Process, runner_of
from devstack._layers.process.minder import Minder
from devstack._layers.process.program import MAIN, Program
from devstack._layers.process.runner import Runner
from devstack._layers.scratch import PREFIX, StrPath
from devstack._layers.variables import Variables, as_text
from devstack._model.declarations import Keys, LayerOptions, names_of
from devstack._model.injection import Setting, required_by, wanted_by

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

Argv: TypeAlias = Sequence[object] | Callable[..., Sequence[object]]
User: TypeAlias = str | int | None

_MARGIN = 10.0
"""The layer's own deadlines come after the program's, whose errors say more."""


@dataclass(frozen=True)
class Command:
    title: str
    argv: Argv
    env: Variables | Callable[..., Variables] | None
    cwd: StrPath | Callable[..., StrPath] | None
    user: User | Callable[..., User]
    start_timeout: float
    stop_timeout: float = 5.0
    stop_signal: int | str = signal.SIGTERM
    port: int | Callable[..., int | None] | None = None
    ports: Mapping[str, int | None] | Callable[..., Mapping[str, int | None]] | None = None

    def __post_init__(self) -> None:
        self._signal_number()
        if not callable(self.argv):
            self._arguments(self.argv)

    @cached_property
    def _settings(self) -> list[Setting[Any]]:
        sources = (self.argv, self.env, self.cwd, self.user, self.port, self.ports)
        return [Setting[Any](source) for source in sources]

    def layer_options(self, needs: Keys) -> LayerOptions:
        return LayerOptions(
            needs=[*names_of(needs), *required_by(*self._settings)],
            optional=wanted_by(*self._settings),
            start_timeout=self.start_timeout + self.stop_timeout + _MARGIN,
            close_timeout=self.stop_timeout + _MARGIN,
        )

    def prepare(self, layers: Mapping[str, Any]) -> Process:
        """Return the current layer's `Process`, which stays the same when it is built again."""
        argv, env, cwd, user, main, named = (each.resolve(layers) for each in self._settings)
        ports = {**(named or {}), MAIN: main}
        program = Program(
            self.title,
            argv=self._arguments(argv),
            env=as_text(env or {}),
            cwd=None if cwd is None else os.fspath(cwd),
            fixed_ports={name: port for name, port in ports.items() if port},
            user=user,
            stop_signal=self._signal_number(),
            start_timeout=self.start_timeout,
            stop_timeout=self.stop_timeout,
        )
        seat = current_seat.get()
        handle = seat.keep(Process, lambda: _new_process(seat))
        runner_of(handle).prepare(program)
        seat.on_new_test = runner_of(handle).log.forget_the_past
        return handle

    def _arguments(self, argv: Sequence[object]) -> list[str]:
        if isinstance(argv, str | bytes | os.PathLike) or not argv or None in argv:
            raise TypeError(
                f"{self.title}: argv must be a list of a program and its arguments, not {argv!r}. "
                "No shell is involved."
            )
        return [str(argument) for argument in argv]

    def _signal_number(self) -> int:
        given = self.stop_signal
        try:
            if isinstance(given, str):
                return signal.Signals[f"SIG{given.upper().removeprefix('SIG')}"]
            return signal.Signals(given)
        except (KeyError, ValueError):
            raise ValueError(
                f"{self.title}: stop_signal must be a signal such as signal.SIGINT or 'SIGINT', "
                f"not {given!r}"
            ) from None


@contextlib.contextmanager
def _new_process(seat: Seat) -> Iterator[Process]:
    with (
        folders.temporary(PREFIX) as folder,
        contextlib.closing(Runner(seat.name, folder)) as runner,
    ):
        audience = attendant.get()
        on_crash = seat.surroundings.on_crash
        yield Process(runner, None if audience is None else Minder(runner, audience, on_crash))
