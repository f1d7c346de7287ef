"""The `[components]` table of uiqa.toml. Every command imports this."""

from typing import Annotated

from msgspec import Meta

from uiqa._config.tables import Table

DottedName = Annotated[str, Meta(pattern=r"^[\w$]+(\.[\w$]+)*$")]


class ComponentSettings(Table, frozen=True):
    folder: str | None = None
    url: Annotated[str, Meta(pattern=r"^https?://[^/]")] | None = None
    base: Annotated[str, Meta(pattern=r"^/")] = "/"
    head: str = ""
    bridges: list[DottedName] = []
    subscribers: list[DottedName] = []
    keep_frame: bool = False
    reset: str | None = None
