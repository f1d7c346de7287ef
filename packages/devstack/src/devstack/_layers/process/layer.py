"""Declaring a program as a layer."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from devstack._common import folders
from devstack._layers.environment import Variables, as_text
from devstack._layers.process.handle import Process, runner_of
from devstack._layers.process.ready import Ready, by_function, condition_of
from devstack._layers.process.runner import Condition, ProcessError, Program, Runner
from devstack._layers.scratch import PREFIX, StrPath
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
    is_function = callable(ready) and getattr(ready, "__self__", None) is not Ready
    if not (is_function or isinstance(ready, Ready | None)):
        raise TypeError(
            f"process {name!r}: ready must be Ready.tcp(), Ready.http(path), Ready.log(text) "
            f"or a function, not {ready!r}"
        )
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
            start_timeout=start_timeout,
            stop_timeout=stop_timeout,
        )
        with folders.temporary(PREFIX) as folder:
            runner = Runner(name, folder, program)
            handle = Process(runner)
            async with runner.running(_condition(ready, program, handle)):
                yield handle

    return Layer(
        name,
        run,
        needs=[*names_of(needs), *required_by(*settings)],
        optional=wanted_by(*settings),
        when=when,
        health=_health,
        stopped=_outage,
        start_timeout=start_timeout + stop_timeout + _MARGIN,
        close_timeout=stop_timeout + _MARGIN,
    )


def _condition(
    ready: Ready | Callable[[Process], object] | None, program: Program, handle: Process
) -> Condition | None:
    has_port = program.port or program.mentions_port()
    if ready is None:
        return condition_of(Ready.tcp()) if has_port else None
    condition = condition_of(ready) if isinstance(ready, Ready) else by_function(ready, handle)
    if condition.uses_port and not has_port:
        raise ProcessError(
            f"process {handle.name!r} is to be ready by its port, but has none: "
            "use {port} in its argv or env, or pass port="
        )
    return condition


async def _health(handle: Process) -> None:
    await runner_of(handle).probe()


async def _outage(handle: Process) -> AsyncIterator[None]:
    async with runner_of(handle).outage():
        yield


def _arguments(name: str, argv: Sequence[object]) -> list[str]:
    if isinstance(argv, str | bytes | os.PathLike) or not argv or None in argv:
        raise TypeError(
            f"process {name!r}: argv must be a list of a program and its arguments, not {argv!r}. "
            "No shell is involved."
        )
    return [str(argument) for argument in argv]
