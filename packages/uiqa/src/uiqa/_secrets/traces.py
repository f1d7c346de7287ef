"""A copy of a Playwright trace that holds no secret, and that the trace viewer still opens."""

import json
import zipfile
from pathlib import Path
from typing import Any

from uiqa._secrets.secrets import Secrets

_RECORDS = (".trace", ".network")  # One JSON value on each line.
_PICTURES = (".jpeg", ".jpg", ".png", ".webp", ".gif", ".ico", ".woff", ".woff2", ".ttf")
_VALUES = {"value", "text", "key", "string", "s", "__playwright_value_"}
"""The fields that may hold what was typed, and nothing else."""
_STRUCTURE = {"type", "class", "method", "callId", "sha1", "_sha1", "file", "_file"}


def copy_masked(source: Path, target: Path, secrets: Secrets) -> None:
    with (
        zipfile.ZipFile(source) as old,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        left_out = set[str]()
        for name in sorted(old.namelist(), key=lambda name: not name.endswith(_RECORDS)):
            if Path(name).name in left_out:
                continue
            text = old.read(name).decode(errors="surrogateescape")
            if name.endswith(_RECORDS):
                records = [json.loads(line) for line in text.split("\n") if line]
                # The film cannot be masked, and even a password field can be made to show.
                film = [each for each in records if each.get("type") == "screencast-frame"]
                left_out |= {Path(each.get("file") or each["sha1"]).name for each in film}
                records = [each for each in records if each.get("type") != "screencast-frame"]
                text = "".join(json.dumps(_masked(each, secrets)) + "\n" for each in records)
            elif not name.endswith(_PICTURES):
                text = secrets.mask(text)
            new.writestr(name, text.encode(errors="surrogateescape"))


def _masked(data: Any, secrets: Secrets, field: str = "") -> Any:
    if isinstance(data, dict):
        return {key: _masked(value, secrets, key) for key, value in data.items()}
    if isinstance(data, list):
        return [_masked(each, secrets) for each in data]
    if not isinstance(data, str) or field in _STRUCTURE:
        return data
    return secrets.mask_value(data) if field in _VALUES else secrets.mask(data)
