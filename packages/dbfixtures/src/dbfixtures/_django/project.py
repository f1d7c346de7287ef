"""What shapes a Django database besides the files that its build is seen to read.

Settings, signal receivers and the models of apps without migrations are all in place before the
build starts. Each counts by its value, so it matters not which file or variable it came from.
"""

import contextlib
import functools
import re
import sys
import warnings
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import LazySettings, settings
from django.db import connections
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, post_save, pre_migrate, pre_save

from dbfixtures._errors import GoldenError
from dbfixtures._goldens.description import describe

# Django reads these once and keeps the result, so a build may use them without reading them.
_READ_EARLY = {
    "AUTH_USER_MODEL", "CACHES", "DATABASE_ROUTERS", "DEFAULT_AUTO_FIELD", "INSTALLED_APPS",
    "DEFAULT_INDEX_TABLESPACE", "DEFAULT_TABLESPACE", "LANGUAGE_CODE", "MIGRATION_MODULES",
    "PASSWORD_HASHERS", "TIME_ZONE", "USE_TZ",
}  # fmt: skip
# Test settings often make these anew in each run. They count only if the build reads them.
_OFTEN_RANDOM = {"SECRET_KEY", "MEDIA_ROOT", "STATIC_ROOT", "STORAGES", "LOGGING", "TEMPLATES"}
_MENTION = re.compile(rb"""settings(?:\.|,\s*["'])([A-Z][A-Z0-9_]+)""")
_NO_PART_OF_A_SCHEMA = re.compile(
    r"(.*\.)?(\w*views|\w*urls|\w*settings|tests?|test_\w*|conftest|__main__)(\..*)?|.*\.admin"
)
_SIGNALS = (connection_created, pre_migrate, pre_save, post_migrate, post_save)
_RECEIVERS = "the set of signal receivers"
_SETTING = "the setting "
_MODELS = "the set of models in the app "


def options() -> dict[str, Any]:
    """Return the project's setting DBFIXTURES."""
    given = getattr(settings, "DBFIXTURES", {})
    if not isinstance(given, dict) or given.keys() - {"inputs", "ignore", "packages"}:
        raise GoldenError(
            "the setting DBFIXTURES must be a dict with any of the keys 'inputs', 'ignore' and "
            f"'packages', not {given!r}"
        )
    return given


def settings_file() -> Path:
    module = sys.modules.get(settings.SETTINGS_MODULE or "")
    file = getattr(module, "__file__", None)
    return Path(file if file and "-packages/" not in file else "manage.py").absolute()


class DjangoProject:
    """The project as it is before a build, which may connect receivers and add settings."""

    def __init__(self, loaded_by_setup: Iterable[str]) -> None:
        self._loaded = loaded_by_setup
        self._read: set[str] = set()
        with warnings.catch_warnings(action="ignore"):  # Some settings are deprecated.
            holder = settings._wrapped  # noqa: SLF001
            self._settings = {n: getattr(holder, n, None) for n in dir(holder) if n.isupper()}
        self._receivers = [_receivers_of(signal) for signal in _SIGNALS]
        self._models = {app.label: list(app.get_models()) for app in apps.get_app_configs()}

    def roots(self) -> Iterator[str]:
        for label in self._apps_without_migrations:
            for model in self._models[label]:
                yield from (base.__module__ for base in model.__mro__)

    def loaded(self) -> Iterator[str]:
        """Any of these may have registered something that a `post_migrate` receiver acts on."""
        installed = {app.name.partition(".")[0] for app in apps.get_app_configs()}
        for name in self._loaded:
            file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
            ours = "-packages/" not in file or name.partition(".")[0] in installed
            apart = name == settings.SETTINGS_MODULE or _NO_PART_OF_A_SCHEMA.fullmatch(name)
            if ours and not apart:
                yield name

    @functools.cached_property
    def _apps_without_migrations(self) -> set[str]:
        from django.db.migrations.loader import MigrationLoader

        if not all(each["TEST"]["MIGRATE"] for each in connections.settings.values()):
            return set(self._models)
        loader = MigrationLoader(None, load=False)
        loader.load_disk()
        return set(self._models).intersection(loader.unmigrated_apps)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        from unittest import mock

        original = LazySettings.__getattribute__

        def read(holder: object, name: str) -> Any:
            self._read.add(name)
            return original(holder, name)

        with mock.patch.object(LazySettings, "__getattribute__", read):
            yield

    def facts(self, files: Iterable[str]) -> Iterator[str]:
        django = str(Path(sys.modules["django"].__file__ or "").parent)
        mentioned: set[str] = set()
        for file in map(Path, files):
            if not file.is_relative_to(django) and file.is_file():
                mentioned.update(name.decode() for name in _MENTION.findall(file.read_bytes()))
        names = _READ_EARLY | set(filter(str.isupper, self._read)) | (mentioned - _OFTEN_RANDOM)
        yield from (_SETTING + name for name in names - {"DATABASES", "SETTINGS_MODULE"})
        yield from (_MODELS + label for label in self._apps_without_migrations)
        yield _RECEIVERS

    def value(self, fact: str) -> str:
        if fact == _RECEIVERS:
            return repr(self._receivers)
        if fact.startswith(_MODELS):
            return repr(sorted(map(_outline, self._models.get(fact.removeprefix(_MODELS), []))))
        name = fact.removeprefix(_SETTING)
        value = self._settings.get(name)
        if name == "CACHES" and value:  # Only those that are tables.
            value = [c.get("LOCATION") for c in value.values() if _is_table(c["BACKEND"])]
        return describe(value, code=False)


def _is_table(backend: str) -> bool:
    return not backend.startswith("django.") or backend.endswith(".DatabaseCache")


def _receivers_of(signal: Any) -> list[str]:
    receivers = (r() if isinstance(r, weakref.ref) else r for _, r, *_ in signal.receivers)
    named = (each if hasattr(each, "__qualname__") else type(each) for each in receivers if each)
    return sorted(f"{each.__module__}.{each.__qualname__}" for each in named)


def _outline(model: Any) -> str:
    """Enough to notice a model that is new, or that the test runner has made managed."""
    meta = model._meta
    fields = [
        (f.column, type(f).__name__, f.null, f.unique, f.db_index, f.max_length)
        for f in meta.local_fields
    ]
    return repr((meta.label, meta.db_table, meta.managed, fields))
