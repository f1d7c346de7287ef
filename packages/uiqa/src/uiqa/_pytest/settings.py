"""Which config a test runs with: its `uiqa` markers come first, and then `--uiqa-config`."""

from typing import Any

import pytest

from uiqa._config import reading
from uiqa._config.tables import Config
from uiqa._errors import UiqaError


def project_of(item: pytest.Item) -> Config:
    """The file as it stands, without a marker's changes to [app]."""
    named = (marker.kwargs.get("config") for marker in item.iter_markers("uiqa"))
    file = next(filter(None, named), None)
    if file is None and (option := item.config.getoption("uiqa_config")):
        file = item.config.invocation_params.dir / option
    return reading.load(file, item.path.parent)


def config_for(item: pytest.Item) -> Config:
    """The closest marker wins, key by key."""
    changes: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("uiqa"))):
        if marker.args:
            raise UiqaError("the marker takes only keywords, as in uiqa(command=...)")
        changes |= marker.kwargs
    changes.pop("config", None)
    config = project_of(item)
    return reading.with_app(config if config.file else Config(item.config.rootpath), **changes)
