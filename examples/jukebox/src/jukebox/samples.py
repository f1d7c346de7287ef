"""Tagged WAV files of plain tones, for trying jukebox without a music collection."""

import argparse
import math
import struct
from pathlib import Path

SAMPLE_RATE = 8000

# (artist, album): the title and pitch in hertz of each track
ALBUMS = {
    ("Sine Generator", "Reference Tones"): {
        "Middle C": 262,
        "Concert A": 440,
        "One Kilohertz": 1000,
    },
    ("Bass Oscillator", "Low Notes"): {"Open E String": 82, "Open A String": 110},
}


def write_samples(music: Path) -> list[Path]:
    """Write the sample albums into a folder, and return their files."""
    return [
        write_wav(
            music / album / f"{number:02} {title}.wav",
            title=title,
            artist=artist,
            album=album,
            number=number,
            hertz=hertz,
            seconds=number + 1,
        )
        for (artist, album), tracks in ALBUMS.items()
        for number, (title, hertz) in enumerate(tracks.items(), start=1)
    ]


def write_scale(music: Path) -> list[Path]:
    """Write one long album, of 26 rising semitones."""
    album = "Chromatic Scale"
    return [
        write_wav(
            music / album / f"{number:02}.wav",
            title=f"Semitone {number}",
            artist="Step Sequencer",
            album=album,
            number=number,
            hertz=round(220 * 2 ** (number / 12)),
        )
        for number in range(1, 27)
    ]


def write_wav(
    file: Path,
    *,
    title: str | None = None,
    artist: str | None = None,
    album: str | None = None,
    number: int | None = None,
    hertz: int = 440,
    seconds: int = 1,
) -> Path:
    """Write a sine tone as 8-bit mono PCM, with the given tags in a RIFF INFO list."""
    step = math.tau * hertz / SAMPLE_RATE
    one_second = bytes(128 + round(48 * math.sin(step * n)) for n in range(SAMPLE_RATE))
    pcm_format = struct.pack("<HHIIHH", 1, 1, SAMPLE_RATE, SAMPLE_RATE, 1, 8)
    tags = {b"INAM": title, b"IART": artist, b"IPRD": album, b"ITRK": number}
    info = [_chunk(key, f"{value}\0".encode()) for key, value in tags.items() if value is not None]
    chunks = [
        _chunk(b"fmt ", pcm_format),
        _chunk(b"LIST", b"".join([b"INFO", *info])),
        _chunk(b"data", one_second * seconds),
    ]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(_chunk(b"RIFF", b"".join([b"WAVE", *chunks])))
    return file


def _chunk(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("<I", len(body)) + body + b"\0" * (len(body) % 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m jukebox.samples", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to write them, such as .jukebox/music")
    print(*write_samples(parser.parse_args().folder), sep="\n")
