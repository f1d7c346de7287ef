"""Listing and searching the library."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from sqlalchemy import func, or_, select

from jukebox.api.dependencies import Database
from jukebox.api.schemas import Id, Line, TrackOut, TrackPage
from jukebox.models import MAX_INTEGER, Cover, Track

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
    nulls_last = (part for key in ORDER for part in (key.is_(None), key))  # MySQL lacks the words.
    ordered = select(Track).where(*matches).order_by(*nulls_last)
    tracks = db.scalars(ordered.limit(limit).offset(offset))
    return TrackPage(total=total, items=[TrackOut.model_validate(track) for track in tracks])


@router.get("/covers/{cover_id}")
def get_cover(db: Database, cover_id: Id) -> Response:
    if (cover := db.get(Cover, cover_id)) is None:
        raise HTTPException(404, "There is no such cover")
    headers = {"X-Content-Type-Options": "nosniff"}
    return Response(cover.image, media_type=cover.media_type, headers=headers)
