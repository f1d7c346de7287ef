"""What an audio file says about itself."""

from dataclasses import dataclass
from pathlib import Path

from tinytag import TinyTag, TinyTagException

from jukebox.columns import LONGEST_TAG
from jukebox.models import MAX_INTEGER

AUDIO_SUFFIXES = frozenset({".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav"})


class BrokenFileError(Exception):
    """The file is named like audio, but cannot be read as audio."""


@dataclass(frozen=True)
class Tags:
    title: str
    artist: str | None
    album: str | None
    disc: int | None
    number: int | None
    seconds: float


def read_tags(file: Path) -> Tags:
    """Read a file's tags in a form fit to store. An untitled file goes by its name."""
    try:
        tag = TinyTag.get(file)
    except TinyTagException as error:
        raise BrokenFileError(f"Not valid audio ({error})") from error
    if not tag.duration:
        raise BrokenFileError("No audio found")
    return Tags(
        title=_text(tag.title) or file.stem,
        artist=_text(tag.artist),
        album=_text(tag.album),
        disc=_ordinal(tag.disc),
        number=_ordinal(tag.track),
        seconds=tag.duration,
    )


def _text(value: str | None) -> str | None:
    # Taggers pad with NUL, which PostgreSQL refuses.
    return (value or "").replace("\0", " ").strip()[:LONGEST_TAG] or None


def _ordinal(value: int | None) -> int | None:
    return value if value and 0 < value <= MAX_INTEGER else None
