"""What the tables of uiqa.toml are made of."""

from typing import Annotated

import msgspec

Command = str | list[str]
Seconds = Annotated[float, msgspec.Meta(gt=0, le=86_400)]


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass
