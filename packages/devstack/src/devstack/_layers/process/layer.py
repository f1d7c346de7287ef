"""Declaring a program as a layer."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from devstack._layers.environment import Variables, as_text
from devstack._layers.process.handle import Process
from devstack._layers.process.ready import Ready, by_function
from devstack._layers.process.runner import Program, Runner
from devstack._layers.scratch import StrPath, temporary_folder
from devstack._model.declarations import ConfigKey, Keys, Layer, names_of
from devstack._model.injection import Setting, required_by, wanted_by

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

_MARGIN = 10.0
"""The layer's own deadlines come after the program's, whose errors say more."""


def process(
    name: str,
    argv: Sequence[object] | Callable[..., Sequence[object]],
    *,
    needs: Keys = (),
    env: Variables | Callable[..., Variables] | None = None,
    cwd: StrPath | Callable[..., StrPath] | None = None,
    ready: Ready | Callable[[Process], object] | None = None,
    port: int | Callable[..., int | None] | None = None,
    when: ConfigKey | None = None,
    start_timeout: float = 30.0,
    stop_timeout: float = 5.0,
) -> Layer[Process]:
    """Return a layer that runs a program for as long as the stack is open.

    In ``argv``, ``env`` and ``cwd``, ``{port}`` is ``port`` or else a free one, and ``{dir}`` is a
    private folder. Those four may be functions whose parameters name other layers or ``config``.

    ``ready`` is a `Ready`, or a function of the `Process` that is polled until it returns something
    true. A program with a port is by default ready when it listens there; one without, at once.
    ``stop_timeout`` is the time from SIGTERM to SIGKILL.
    """
    if not callable(argv):
        _arguments(name, argv)
    if ready is not None and not isinstance(ready, Ready):
        if not callable(ready) or getattr(ready, "__self__", None) is Ready:
            raise TypeError(
                f"process {name!r}: ready must be Ready.tcp(), Ready.http(path), Ready.log(text) "
                f"or a function, not {ready!r}"
            )
        ready = by_function(ready)
    arguments = Setting[Sequence[object]](argv)
    variables = Setting[Variables](env or {})
    directory = Setting[StrPath | None](cwd)
    fixed_port = Setting[int | None](port)
    settings = (arguments, variables, directory, fixed_port)

    async def run(**layers: Any) -> AsyncIterator[Process]:
        start_in = directory.resolve(layers)
        program = Program(
            argv=_arguments(name, arguments.resolve(layers)),
            env=as_text(variables.resolve(layers)),
            cwd=None if start_in is None else os.fspath(start_in),
            port=fixed_port.resolve(layers) or None,
            ready=ready,
            start_timeout=start_timeout,
            stop_timeout=stop_timeout,
        )
        with temporary_folder() as folder:
            runner = Runner(name, folder, program)
            async with runner._running():
                yield runner

    return Layer(
        name,
        run,
        needs=[*names_of(needs), *required_by(*settings)],
        optional=wanted_by(*settings),
        when=when,
        health=Runner._probe,
        stopped=Runner._outage,
        start_timeout=start_timeout + stop_timeout + _MARGIN,
        close_timeout=stop_timeout + _MARGIN,
    )


def _arguments(name: str, argv: Sequence[object]) -> list[str]:
    if isinstance(argv, str | bytes | os.PathLike) or not argv or None in argv:
        raise TypeError(
            f"process {name!r}: argv must be a list of a program and its arguments, not {argv!r}. "
            "No shell is involved."
        )
    return [str(argument) for argument in argv]
