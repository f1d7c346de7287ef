"""The fixture `uiqa_fixtures`. Every pytest run loads this, so it imports the rest late."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from uiqa._fixture_sets.sets import FixtureSet


@pytest.fixture
def uiqa_fixtures(request: pytest.FixtureRequest) -> "Callable[..., FixtureSet]":
    """Call it with a name to get that fixture set. It skips the test if a program is missing."""
    from uiqa._config import reading as _config
    from uiqa._fixture_sets.building import MissingProgramError
    from uiqa._fixture_sets.sets import FixtureSet

    def get(name: str | None = None) -> FixtureSet:
        __tracebackhide__ = True
        try:
            return FixtureSet(_config.load(_config_file(request), request.path.parent), name)
        except MissingProgramError as error:
            pytest.skip(str(error))

    return get


def _config_file(request: pytest.FixtureRequest) -> Path | None:
    for marker in request.node.iter_markers("uiqa"):
        if file := marker.kwargs.get("config"):
            return Path(file)
    option = request.config.getoption("--uiqa-config")
    return request.config.invocation_params.dir / option if option else None
