"""Resetting the clones after a test that commits, in the place of Django's flush.

pytest-django runs its own tests through these classes too.
"""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any
from unittest import mock

from django.apps import apps
from django.core.management.color import no_style
from django.db import connections
from django.test import TransactionTestCase

from dbfixtures._django.databases import Databases

__unittest = True  # unittest then leaves these frames out of a failure's traceback.


def _around(name: str) -> Callable[[Callable[..., Any]], None]:
    """Wrap a method. Which of them are class or static methods depends on Django's version."""

    def install(wrapper: Callable[..., Any]) -> None:
        found = inspect.getattr_static(TransactionTestCase, name)
        original = getattr(found, "__func__", found)

        def method(*arguments: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            return wrapper(original, *arguments, **options)

        setattr(TransactionTestCase, name, method if found is original else type(found)(method))

    return install


def reset_with(databases: Databases) -> None:
    replay = databases.replay

    @_around("_fixture_setup")
    def set_up(original: Callable[..., None], test: Any) -> None:
        databases.committing = databases.groups_of(_aliases(test))
        with replay.paused():
            original(test)
        # Django calls this from `setUpClass` for a class's first test, and the class's own set-up
        # follows. pytest-django has no more set-up, and never calls `run`.
        replay.in_test = test.__module__.startswith("pytest_django")

    @_around("run")
    def run(original: Callable[..., Any], test: Any, result: Any = None) -> Any:
        with replay.paused():
            return original(test, result)

    @_around("_callTestMethod")
    def call(original: Callable[..., None], test: Any, method: Any) -> None:
        __tracebackhide__ = True
        try:
            original(test, method)
        except BaseException as error:
            databases.keep(error, test.id())
            raise

    @_around("_fixture_teardown")
    def tear_down(flush: Callable[..., None], test: Any) -> None:
        databases.committing, replay.in_test = {}, False
        ours = databases.groups_of(_aliases(test))
        names = _aliases(test, include_mirrors=False)
        with contextlib.ExitStack() as resets:  # Each is tried, whatever becomes of the others.
            for group, alias in ours.items():
                resets.callback(databases.reset, group, alias)
            if others := [alias for alias in names if databases.group_of(alias) not in ours]:
                with mock.patch.object(test, "_databases_names", return_value=others):
                    flush(test)

    @_around("_reset_sequences")
    def reset_sequences(original: Callable[..., None], *arguments: Any) -> None:
        original(*arguments)
        if databases.group_of(alias := arguments[-1]) in databases.clones:
            _continue_after_rows(connections[alias])


def _aliases(test: Any, **options: bool) -> list[str]:
    return list(test._databases_names(**options))  # noqa: SLF001


def _continue_after_rows(connection: Any) -> None:
    """Django has set each sequence to 1, as if the tables were empty. Migrated rows are in them."""
    tables = {sequence["table"] for sequence in connection.introspection.sequence_list()}
    models = [m for m in apps.get_models(include_auto_created=True) if m._meta.db_table in tables]
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
