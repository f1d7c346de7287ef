"""Environment variables, as a layer's declaration gives them."""

from collections.abc import Mapping
from typing import TypeAlias

Variables: TypeAlias = Mapping[str, object]
"""A value becomes text with `str`; None unsets the variable."""


def as_text(variables: Variables) -> dict[str, str | None]:
    return {name: None if value is None else str(value) for name, value in variables.items()}
