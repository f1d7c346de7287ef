"""Django reads its settings and loads its apps once in a process, so they cannot be renewed."""

import contextlib
import os
import sys
from collections.abc import Collection

from devstack._layers.claims import changed_since_loading, declared_variables
from devstack._layers.loading.graph import modules_of
from devstack._layers.loading.sources import loaded, source_of, top_of
from devstack._layers.loading.stale import wrong_variables
from devstack._model.errors import ConfigError

SETTINGS = "DJANGO_SETTINGS_MODULE"


def _settings_module() -> str | None:
    conf = sys.modules.get("django.conf")
    if conf is None or not conf.settings.configured:
        return None
    name: str | None = getattr(conf.settings, "SETTINGS_MODULE", None)
    return name


def modules_held_by_django() -> set[str]:
    """Return the settings, and all that they name: the URLs, the apps and the middleware."""
    if (name := _settings_module()) is None:
        return set()
    registry = getattr(sys.modules.get("django.apps"), "apps", None)
    configs = registry.get_app_configs() if registry and registry.ready else ()
    apps = tuple(f"{config.name}." for config in configs)
    inside = [each for each in list(sys.modules) if f"{each}.".startswith(apps)]
    return {each for each in modules_of([name, *inside], top_of(name)) if loaded(each)}


def check_django(app: Collection[str], held: contextlib.ExitStack) -> None:
    """Refuse an app whose modules use a Django that started under another environment."""
    if (name := _settings_module()) is None:
        return
    imports = [each for source in map(source_of, app) if source for each in source.imports]
    uses_django = any(top_of(each) == "django" for each in (*app, *imports))
    if uses_django and SETTINGS in declared_variables() and os.environ.get(SETTINGS, name) != name:
        raise _refusal(name, [SETTINGS])
    for module in sorted(modules_held_by_django()):
        used = uses_django or module in app
        if used and (variables := wrong_variables(module, top_of(name), held)):
            raise _refusal(module, variables)


def check_django_without_module() -> None:
    """After `settings.configure()` no module shows what was read, so any change is refused."""
    if _settings_module() is None and (
        changed := changed_since_loading(sys.modules["django.conf"])
    ):
        raise _refusal("django.conf", sorted(changed))


def _refusal(module: str, variables: list[str]) -> ConfigError:
    return ConfigError(
        f"Django has read its settings already, and module {module!r} holds another value of "
        f"{', '.join(variables)} than this stack's. Set that value before Django starts and in "
        "every stack, or run the app with process()."
    )
