"""Makes one case of the fixture set `music`, in one run of ffmpeg: `testdata.py DATA FOLDER`.

DATA is the case's table in uiqa.toml, as JSON: `tracks`, and in `all` the keys that they share.

    file          its path, whose suffix picks the format
    cover         a colour. The picture is embedded, and is also beside the track as cover.png
    keep_bytes    cut the file off after so many
    any other     a tag, by ffmpeg's name for it
"""

import base64
import json
import os
import struct
import subprocess
import sys
import zlib
from pathlib import Path

CODECS = {".mp3": "libmp3lame", ".flac": "flac", ".ogg": "libvorbis", ".wav": "pcm_s16le"}
# Without these, files carry the encoder's version, and an Ogg stream has a random number.
EXACT = ["-fflags", "+bitexact", "-flags", "+bitexact"]
COVER_PIXELS = 64


def ffmpeg(*arguments):
    if status := subprocess.call(["ffmpeg", "-v", "error", "-y", *map(str, arguments)]):
        sys.exit(status)


def picture_block(png):
    """Ogg has no stream for a picture. It has FLAC's block, in a comment."""
    kind, front_cover = b"image/png", 3
    head = struct.pack(">2I", front_cover, len(kind)) + kind
    sizes = struct.pack(">6I", 0, COVER_PIXELS, COVER_PIXELS, 24, 0, len(png))
    return base64.b64encode(head + sizes + png).decode()


def make(tracks, folder):
    inputs, outputs = [], []

    def add_input(*arguments):
        inputs.extend(arguments)
        return inputs.count("-i") - 1

    for track in tracks:
        tags = {key: track[key] for key in sorted(track.keys() - {"file", "cover", "keep_bytes"})}
        file = folder / track["file"]
        file.parent.mkdir(parents=True, exist_ok=True)
        # The pitch follows the title, so that a duplicate is the same in every byte.
        hertz = 220 + zlib.crc32(track.get("title", track["file"]).encode()) % 660
        outputs += ["-map", add_input("-f", "lavfi", "-i", f"sine={hertz}:r=22050:d=1")]
        if colour := track.get("cover"):
            if not (cover := file.with_name("cover.png")).exists():
                source = f"color={colour}:s={COVER_PIXELS}x{COVER_PIXELS}"
                ffmpeg("-f", "lavfi", "-i", source, "-frames:v", 1, *EXACT, cover)
            if file.suffix == ".ogg":
                tags["METADATA_BLOCK_PICTURE"] = picture_block(cover.read_bytes())
            else:
                outputs += ["-map", add_input("-i", cover), "-c:v", "copy"]
                outputs += ["-disposition:v", "attached_pic"]
                outputs += ["-metadata:s:v", "comment=Cover (front)"]
        for key, value in tags.items():
            outputs += ["-metadata", f"{key}={value}"]
        outputs += ["-c:a", CODECS[file.suffix], *EXACT, file]
    ffmpeg(*inputs, *outputs)
    for track in tracks:
        if "keep_bytes" in track:
            os.truncate(folder / track["file"], track["keep_bytes"])


if __name__ == "__main__":
    data = json.loads(sys.argv[1])
    make([data.get("all", {}) | track for track in data["tracks"]], Path(sys.argv[2]))
