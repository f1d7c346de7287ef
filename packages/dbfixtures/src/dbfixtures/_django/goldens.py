"""The goldens of a project's aliases, which are built together and serve only together.

A data migration or a `post_migrate` receiver may write to another alias than the one that is being
migrated. So the builder of each golden only asks for the next one, and the last runs Django's own
set-up for them all, while every draft is there.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from unittest import mock

from django.conf import settings
from django.db import connections

from dbfixtures._django import addresses, preparation, project
from dbfixtures._django.aliases import Group
from dbfixtures._engines.database import Database
from dbfixtures._engines.interface import Source
from dbfixtures._engines.storage import Label
from dbfixtures._engines.table import driver_at
from dbfixtures._errors import GoldenError
from dbfixtures._goldens.order import BuildOrder
from dbfixtures._goldens.recipe import Recipe

__tracebackhide__ = True


class _MissingError(GoldenError):
    """One of the goldens is no longer stored, so all have to be built."""


class Goldens:
    def __init__(
        self,
        groups: list[Group],
        loaded_by_setup: Iterable[str],
        *,
        keys: Mapping[str, str],
        verbosity: int,
        building: Callable[[dict[Group, Path | str]], contextlib.AbstractContextManager[object]],
    ) -> None:
        """`keys` name the stored builds that another process of this run has chosen."""
        self._groups = groups
        self._verbosity = verbosity
        self._building = building
        self._drafts: list[Path | str] = []
        self._sources: dict[Group, Source[Database]] = {}
        framework = project.DjangoProject(loaded_by_setup)
        self._orders = [self._order(group, framework) for group in groups]
        for group, order in zip(groups, self._orders, strict=True):
            order.kept_key = keys.get(group.alias)
            order.quiet = group is not groups[0]

    @property
    def keys(self) -> dict[str, str]:
        pairs = zip(self._groups, self._orders, strict=True)
        return {group.alias: order.kept_key for group, order in pairs if order.kept_key}

    def _order(self, group: Group, framework: project.DjangoProject) -> BuildOrder:
        shaping = {
            "alias": group.alias,
            "beside": [_shaping_settings(each) for each in self._groups],
            "migrations": type(settings.MIGRATION_MODULES).__name__,
        }
        recipe = Recipe(
            project.settings_file(),
            _set_up,
            cache=True,
            options=shaping,
            name=f"django-{group.alias}",
            framework=framework,
            **project.options(),
        )
        build = functools.partial(self._build, self._groups.index(group))
        return BuildOrder(recipe, group.engine(), build)

    def obtain(self) -> dict[Group, Source[Database]]:
        self._obtain(0)
        first = self._orders[0].chosen
        assert first is not None
        try:
            for number in range(len(self._sources), len(self._groups)):
                self._obtain(number, refuse=lambda label: label.run != first.run)
        except _MissingError:
            self._obtain(0, refuse=lambda _: True)
        return self._sources

    def _obtain(self, number: int, refuse: Callable[[Label], bool] | None = None) -> None:
        group, order = self._groups[number], self._orders[number]
        order.is_refused = refuse
        try:
            self._sources[group] = group.engine().obtain(order)
        finally:
            order.is_refused = None

    def _build(self, number: int, draft: Path | str) -> None:
        if len(self._drafts) != number:
            raise _MissingError(f"golden {self._orders[number].name!r} is no longer stored")
        self._drafts.append(draft)
        try:
            if number + 1 < len(self._groups):
                self._obtain(number + 1, refuse=lambda _: True)
            else:
                drafts = dict(zip(self._groups, self._drafts, strict=True))
                with self._building(drafts):
                    _set_up(drafts, self._verbosity)
        finally:
            self._drafts.pop()


def _shaping_settings(group: Group) -> object:
    given = group.settings[group.alias]
    options = {
        name: value for name, value in addresses.own_options(given).items() if name != "pool"
    }
    keys = ("ENGINE", "TIME_ZONE", "USER")
    test = [given["TEST"][key] for key in ("MIGRATE", "CHARSET", "COLLATION")]
    return group.aliases, [given[key] for key in keys], options, test


def _set_up(drafts: dict[Group, Path | str], verbosity: int) -> None:
    for group, draft in drafts.items():
        preparation.prepare(group.settings[group.alias], draft)
    forget_rows()
    try:
        for group in drafts:
            creation = connections[group.alias].creation
            name = connections[group.alias].settings_dict["NAME"]
            with mock.patch.multiple(
                creation,
                _get_test_db_name=mock.Mock(return_value=name),
                _create_test_db=mock.Mock(return_value=name),
                serialize_db_to_string=mock.Mock(),  # That is done later, if a test asks for it.
            ):
                creation.create_test_db(verbosity=verbosity, autoclobber=True)
    finally:
        forget_rows()
        for group in drafts:
            addresses.disconnect(group)


def forget_rows() -> None:
    """Empty the caches in which Django keeps rows, as its own flush does."""
    for module, model in (("contenttypes", "ContentType"), ("sites", "Site")):
        if found := getattr(sys.modules.get(f"django.contrib.{module}.models"), model, None):
            found.objects.clear_cache()


@contextlib.contextmanager
def empty_database(group: Group) -> Iterator[Path | str]:
    """Give a database with nothing in it, as an alias has that has not been migrated yet."""
    engine = group.engine()
    order = BuildOrder(Recipe(Path(__file__), _touch, options={}), engine, _touch)
    with contextlib.closing(engine.obtain(order).clone()) as clone:
        yield clone.address


def _touch(address: Path | str) -> None:
    driver_at(address).drafts().visit(address)
