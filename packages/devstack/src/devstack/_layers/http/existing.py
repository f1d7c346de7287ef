"""Giving each stack its own copy of an app that configures itself when it is imported."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from devstack._layers.environment import adopting_changes
from devstack._layers.imports import fresh_imports
from devstack._model.errors import ConfigError, note

_first_env: dict[str, Mapping[str, str | None]] = {}
"""For each target that has been imported, the variables that were set for it the first time."""


@contextlib.contextmanager
def own_copies(targets: Sequence[str], env: Mapping[str, str | None]) -> Iterator[list[Any]]:
    django = sys.modules.get("django.conf")
    django_was_set_up = django is not None and django.settings.configured
    before = dict(os.environ)
    with contextlib.ExitStack() as held:
        try:
            apps = held.enter_context(fresh_imports(targets))
        except Exception as error:
            if not _first_env.keys().isdisjoint(targets):
                note(
                    error,
                    "each stack imports the app anew. If a module cannot be loaded twice, import "
                    "it before the first stack opens, or pass reimport=False",
                )
            raise
        finally:
            held.enter_context(adopting_changes(before))  # Such as a .env file's variables.
        for target, app in zip(targets, apps, strict=True):
            first = _first_env.setdefault(target, {} if django_was_set_up else env)
            if type(app).__module__.startswith("django.") and first != env:
                raise ConfigError(
                    f"Django has read its settings already, so {target!r} would not see this "
                    "stack's env. Run it with process(), or pass reimport=False to accept that."
                )
        yield apps
