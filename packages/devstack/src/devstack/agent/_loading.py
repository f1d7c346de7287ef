"""Finding the objects that the config names."""

import pkgutil
from typing import Any

from devstack import ConfigError


def load(target: str, key: str) -> Any:
    """Import ``package.module:name``. `key` is where the config says so."""
    try:
        return pkgutil.resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f"{key}: cannot import {target!r}: {error}") from error
