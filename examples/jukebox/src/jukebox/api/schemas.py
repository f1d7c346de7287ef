"""The bodies of requests and responses."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from jukebox.events import Event
from jukebox.models import MAX_INTEGER

Id = Annotated[int, Field(ge=1, le=MAX_INTEGER)]
Line = Annotated[
    str, StringConstraints(strip_whitespace=True, max_length=100, pattern=r"^[^\x00-\x1f]*$")
]


class Row(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int


class TrackOut(Row):
    path: str
    title: str
    artist: str | None
    album: str | None
    disc: int | None
    number: int | None
    seconds: float
    cover_id: int | None = Field(description="The picture is at `/covers/{cover_id}`.")


class TrackPage(BaseModel):
    total: int = Field(description="How many tracks match, on all pages together.")
    items: list[TrackOut]


class EntryIn(BaseModel):
    track_id: Id


class EntryOut(Row):
    track: TrackOut


class PlaylistIn(BaseModel):
    name: Line = Field(min_length=1)


class PlaylistOut(Row):
    name: str
    entries: list[EntryOut]


class ScanStatus(BaseModel):
    latest: Event | None = Field(description="The last scan event since the server started.")
