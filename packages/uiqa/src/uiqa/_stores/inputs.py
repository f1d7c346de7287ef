"""What a seed or a fixture set was made from, and whether that has changed."""

from collections.abc import Mapping
from pathlib import Path

from uiqa._common.inputs import files, hash_of
from uiqa._errors import UiqaError


def input_hashes(key: str, folder: Path, patterns: list[str]) -> dict[str, str]:
    hashes: dict[str, str] = {}
    for pattern in patterns:
        if not (names := files(folder, pattern, hidden=False)):
            raise UiqaError(f"{key}: {pattern!r} matches no file")
        hashes |= {name: hash_of(folder / name) for name in names}
    return hashes


def staleness(then: Mapping[str, str], now: Mapping[str, str]) -> str | None:
    changed = sorted({key for key, _ in now.items() ^ then.items()})
    return f"stale: {some(changed)} changed" if changed else None


def some(items: list[str]) -> str:
    return ", ".join(items[:3]) + (f" and {len(items) - 3} more" if len(items) > 3 else "")
