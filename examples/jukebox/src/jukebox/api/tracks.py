"""Listing and searching the library."""

from typing import Annotated

from fastapi import APIRouter, Query
from sqlalchemy import func, or_, select

from jukebox.api.dependencies import Database
from jukebox.api.schemas import Line, TrackOut, TrackPage
from jukebox.models import MAX_INTEGER, Track

router = APIRouter()

SEARCHED = (Track.title, Track.artist, Track.album)
# Albums stay together even when their artists differ. The path is unique, so pages are stable.
ORDER = (func.lower(Track.album), Track.disc, Track.number, Track.path)


@router.get("/tracks")
def list_tracks(
    db: Database,
    q: Line = "",
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    offset: Annotated[int, Query(ge=0, le=MAX_INTEGER)] = 0,
) -> TrackPage:
    """Tracks in album order, with every word of `q` in their title, artist or album."""
    matches = [
        or_(*(column.icontains(word, autoescape=True) for column in SEARCHED)) for word in q.split()
    ]
    total = db.execute(select(func.count(Track.id)).where(*matches)).scalar_one()
    ordered = select(Track).where(*matches).order_by(*(key.nulls_last() for key in ORDER))
    tracks = db.scalars(ordered.limit(limit).offset(offset))
    return TrackPage(total=total, items=[TrackOut.model_validate(track) for track in tracks])
