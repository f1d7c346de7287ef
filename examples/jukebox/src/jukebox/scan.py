"""Makes the tracks table match the music folder.

A scan is a generator of events. Each step commits its own work and holds no connection
afterwards, so the caller can stop between any two steps, and the next scan does the rest.

A track is removed only when its file is known to be gone. What merely cannot be read, such as a
half-copied file or a folder on an unplugged drive, is reported and keeps its place in playlists.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Engine, delete, func, select
from sqlalchemy.orm import Session

from jukebox.columns import LONGEST_PATH
from jukebox.covers import CoverConfig, CoverError, fetch_cover
from jukebox.events import Event, Problem, ScanFinished, ScanProgress, ScanStarted
from jukebox.models import Cover, Track
from jukebox.tags import AUDIO_SUFFIXES, BrokenFileError, read_tags

BATCH_SIZE = 25

T = TypeVar("T")


def scan(db: Engine, music: Path, covers: CoverConfig) -> Iterator[Event]:
    """Add, update and remove tracks. The last event is a `ScanFinished` with the outcome."""
    yield ScanStarted()
    paths, unlisted = _find_audio(music)
    report = ScanFinished(problems=[_problem(path, error) for path, error in unlisted.items()])

    done = 0
    for batch in _batches(paths):
        _store(db, music, batch, report)
        done += len(batch)
        yield ScanProgress(done=done, total=len(paths))

    report.removed = _remove_missing(db, found=set(paths), unlisted=set(unlisted))
    for artist, album, path in _albums_without_covers(db) if covers.url else ():
        try:
            _store_cover(db, covers, artist, album)
        except CoverError as error:
            # Each further album would wait as long, so they are left for the next scan.
            report.problems.append(Problem(path=path, reason=f"No cover was fetched. {error}"))
            break
        yield ScanProgress(done=done, total=len(paths))
    yield report


def _find_audio(music: Path) -> tuple[list[Path], dict[Path, OSError]]:
    """The audio files, and the folders that could not be listed, relative to `music`."""
    errors: list[OSError] = []
    paths: list[Path] = []
    for folder, subfolders, names in os.walk(music, onerror=errors.append):
        subfolders[:] = filter(_is_visible, subfolders)
        files = (Path(folder, name).relative_to(music) for name in filter(_is_visible, names))
        paths += (file for file in files if file.suffix.lower() in AUDIO_SUFFIXES)
    return sorted(paths), {Path(error.filename).relative_to(music): error for error in errors}


def _store(db: Engine, music: Path, paths: Sequence[Path], report: ScanFinished) -> None:
    with Session(db) as session, session.begin():
        stored = select(Track).where(Track.path.in_([_printable(path) for path in paths]))
        known = {track.path: track for track in session.scalars(stored)}
        for path in paths:
            track = known.get(str(path)) or Track(path=str(path))
            try:
                changed = _refresh(track, music / path)
            except (BrokenFileError, OSError) as error:
                report.problems.append(_problem(path, error))
                continue
            if track.path not in known:
                session.add(track)
                report.added += 1
            elif changed:
                report.updated += 1


def _refresh(track: Track, file: Path) -> bool:
    """Read the file into its track, unless it is as it was. Return whether it was read."""
    if _printable(track.path) != track.path:
        raise BrokenFileError("The name is not valid UTF-8")
    if len(track.path) > LONGEST_PATH:
        raise BrokenFileError(f"The path is longer than {LONGEST_PATH} characters")
    stat = file.stat()
    if (stat.st_size, stat.st_mtime_ns) == (track.size, track.mtime_ns):
        return False
    if not file.is_file():  # Opening a named pipe would block for good.
        raise BrokenFileError("Not a regular file")
    for column, value in asdict(read_tags(file)).items():
        setattr(track, column, value)
    track.size, track.mtime_ns = stat.st_size, stat.st_mtime_ns
    return True


def _remove_missing(db: Engine, found: set[Path], unlisted: set[Path]) -> int:
    with db.begin() as connection:
        missing = [
            path
            for path in connection.scalars(select(Track.path))
            if Path(path) not in found and unlisted.isdisjoint(Path(path).parents)
        ]
        for batch in _batches(missing):
            connection.execute(delete(Track).where(Track.path.in_(batch)))
    return len(missing)


def _albums_without_covers(db: Engine) -> Sequence[Any]:
    """The artist, the album and the path of one of its tracks."""
    key = (Track.artist, Track.album)
    lacking = (Track.cover_id.is_(None), *(column.is_not(None) for column in key))
    with Session(db) as session:
        albums = select(*key, func.min(Track.path)).where(*lacking).group_by(*key).order_by(*key)
        return session.execute(albums).all()


def _store_cover(db: Engine, config: CoverConfig, artist: str, album: str) -> None:
    if found := fetch_cover(config, artist, album):
        with Session(db) as session, session.begin():
            session.add(Cover(artist=artist, album=album, media_type=found[0], image=found[1]))


def _problem(path: Path, error: Exception) -> Problem:
    # An OSError's full text would show users the server's absolute paths.
    reason = error.strerror if isinstance(error, OSError) else str(error)
    return Problem(path=_printable(path), reason=reason or "Cannot be read")


def _is_visible(name: str) -> bool:
    return not name.startswith(".")


def _printable(path: Path | str) -> str:
    return os.fsencode(path).decode(errors="replace")


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH_SIZE] for start in range(0, len(items), BATCH_SIZE))
