"""Where pytest and unittest.mock keep the fixtures and patches of the test that is running."""

import sys
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any


def running_frames() -> Iterator[FrameType]:
    """Yield those of every thread, as a stack may open in another one than the test's."""
    for innermost in sys._current_frames().values():
        yield from (frame for frame, _ in traceback.walk_stack(innermost))


def fixture_values() -> dict[str, Any]:
    """Return, by name, the fixtures that have been set up for the running test so far."""
    for frame in running_frames():
        if frame.f_globals.get("__name__") == "_pytest.runner" and "item" in frame.f_locals:
            fixtures = getattr(
                getattr(frame.f_locals["item"], "_request", None), "_fixture_defs", {}
            )
            return {n: f.cached_result[0] for n, f in fixtures.items() if f.cached_result}
    return {}


def patched_attributes() -> list[tuple[Any, str]]:
    """Return the owner and name of what `monkeypatch.setattr` or a started `patch` has replaced."""
    patches = getattr(
        getattr(sys.modules.get("unittest.mock"), "_patch", None), "_active_patches", ()
    )
    monkeypatches = getattr(fixture_values().get("monkeypatch"), "_setattr", ())
    return [
        *((each.target, each.attribute) for each in patches if hasattr(each, "attribute")),
        *((owner, name) for owner, name, _ in monkeypatches),
    ]
