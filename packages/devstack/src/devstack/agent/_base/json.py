"""What goes into a store, an event or a reply is first made a private copy in plain JSON types."""

from typing import Any

from pydantic_core import to_jsonable_python


def plain(value: Any) -> Any:
    """Convert models, dataclasses, dates and the like. Raise ValueError for what has no JSON."""
    return to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="null")
