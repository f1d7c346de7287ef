"""How one layer is doing."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Status: TypeAlias = Literal["ok", "absent", "starting", "unhealthy", "stopped", "crashed", "closed"]


@dataclass(frozen=True)
class Health:
    """A layer's ``status``, and the ``detail`` of anything but "ok"."""

    status: Status
    detail: str | None = None

    @property
    def ok(self) -> bool:
        """Whether the layer lets the stack be ready. One that is absent by plan does."""
        return self.status in ("ok", "absent")

    def __bool__(self) -> bool:
        return self.ok
