"""The variables that an app sets while it is imported, most often from a .env file."""

import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from devstack._layers.claims import (
    Claimant,
    claimed,
    held_by_others,
    held_by_own_stack,
    original_value,
    refuse_conflicts,
    set_variable,
    unclaimed_changes,
)
from devstack._model.errors import ConfigError

_LINE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*"""
    r"""(?:"([^"]*)"|'([^']*)'|(.*?))(?:[ \t]+#.*)?\s*?$""",
    re.MULTILINE,
)

_opened: ContextVar[list[str] | None] = ContextVar("devstack_env_files", default=None)


@contextlib.contextmanager
def watching_import(
    claimant: Claimant, held: contextlib.ExitStack, *, undo: bool
) -> Iterator[None]:
    """Check what the block sets. With `undo`, that lasts only until `held` closes."""
    before = dict(os.environ)
    files: list[str] = []
    if held_by_others(claimant):
        _listen_for_files()
    token = _opened.set(files)
    try:
        yield
    finally:
        _opened.reset(token)
        files.append("")  # A task that the import has started may still see the list.
        changes = unclaimed_changes(before)
        for name in changes:
            set_variable(name, before.get(name))
    own = held_by_own_stack(claimant)
    for name in changes.keys() & own.keys():
        layer, value = own[name]
        if value is None or value not in changes[name]:  # An app may add to PATH, say.
            raise ConfigError(
                f"the app replaced the value that layer {layer.layer!r} gave to {name} while it "
                "was imported. If it loads a .env file, do so without override=True, and give "
                "the variable a value rather than None."
            )
    # A loader skips a variable that is set, so the app would silently take another stack's value.
    skipped = {
        name: value
        for name, value in _variables_in(files).items()
        if name in held_by_others(claimant) and name not in own and original_value(name) is None
    }
    if undo:
        held.enter_context(claimed(skipped | changes, claimant, declared=False))
    else:
        refuse_conflicts(skipped | changes, claimant)
        os.environ.update(changes)


@functools.cache
def _listen_for_files() -> None:
    """An audit hook cannot be removed, so it is added only once two stacks are open."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (files := _opened.get()) is not None and "" not in files:
            name = os.path.basename(path := str(arguments[0]))  # noqa: PTH119
            if name.startswith(".env") or name.endswith(".env"):
                files.append(path)

    sys.addaudithook(hear)


def _variables_in(files: list[str]) -> dict[str, str]:
    variables = {}
    for path in reversed(files):
        with contextlib.suppress(OSError, UnicodeError):
            for name, *forms in _LINE.findall(Path(path).read_text(encoding="utf-8")):
                variables[name] = os.path.expandvars("".join(forms))
    return variables
