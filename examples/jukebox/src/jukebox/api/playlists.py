"""The caller's playlists. Anyone else's look as if they did not exist."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, status
from sqlalchemy import func, select
from sqlalchemy.exc import IntegrityError

from devstack import Identity
from jukebox.api.dependencies import Caller, Database
from jukebox.api.schemas import EntryIn, EntryOut, Id, PlaylistIn, PlaylistOut
from jukebox.models import Entry, Playlist

router = APIRouter(prefix="/playlists")


def _ownership(caller: Identity) -> dict[str, str]:
    return {"tenant": caller.tenant or "", "owner": caller.user}


def _own_playlist(playlist_id: Id, caller: Caller, db: Database) -> Playlist:
    playlist = db.scalar(select(Playlist).filter_by(id=playlist_id, **_ownership(caller)))
    if playlist is None:
        raise HTTPException(status.HTTP_404_NOT_FOUND, "There is no such playlist.")
    return playlist


OwnPlaylist = Annotated[Playlist, Depends(_own_playlist)]


@router.get("")
def list_playlists(caller: Caller, db: Database) -> list[PlaylistOut]:
    own = select(Playlist).filter_by(**_ownership(caller))
    playlists = db.scalars(own.order_by(func.lower(Playlist.name), Playlist.id))
    return [PlaylistOut.model_validate(playlist) for playlist in playlists]


@router.post("", status_code=status.HTTP_201_CREATED)
def create_playlist(body: PlaylistIn, caller: Caller, db: Database) -> PlaylistOut:
    playlist = Playlist(name=body.name, **_ownership(caller))
    db.add(playlist)
    try:
        db.commit()
    except IntegrityError:
        detail = f"You already have a playlist named “{body.name}”."
        raise HTTPException(status.HTTP_409_CONFLICT, detail) from None
    return PlaylistOut.model_validate(playlist)


@router.get("/{playlist_id}")
def get_playlist(playlist: OwnPlaylist) -> PlaylistOut:
    return PlaylistOut.model_validate(playlist)


@router.delete("/{playlist_id}", status_code=status.HTTP_204_NO_CONTENT)
def delete_playlist(playlist: OwnPlaylist, db: Database) -> None:
    db.delete(playlist)
    db.commit()


@router.post("/{playlist_id}/entries", status_code=status.HTTP_201_CREATED)
def add_entry(body: EntryIn, playlist: OwnPlaylist, db: Database) -> EntryOut:
    entry = Entry(track_id=body.track_id)
    playlist.entries.append(entry)
    try:
        db.commit()
    except IntegrityError:  # Looking first would not do: a scan can remove the track in between.
        raise HTTPException(status.HTTP_404_NOT_FOUND, "There is no such track.") from None
    return EntryOut.model_validate(entry)


@router.delete("/{playlist_id}/entries/{entry_id}", status_code=status.HTTP_204_NO_CONTENT)
def remove_entry(entry_id: Id, playlist: OwnPlaylist, db: Database) -> None:
    entry = db.scalar(select(Entry).filter_by(id=entry_id, playlist_id=playlist.id))
    if entry is None:
        raise HTTPException(status.HTTP_404_NOT_FOUND, "The playlist has no such entry.")
    db.delete(entry)
    db.commit()
