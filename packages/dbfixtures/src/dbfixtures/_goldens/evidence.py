"""Keeping the databases of the last few failures."""

import json
import re
import secrets
import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbfixtures._common.folders import remove
from dbfixtures._engines.interface import Clone
from dbfixtures._engines.storage import FAILURES_KEPT, FORMAT, root
from dbfixtures._engines.table import ENGINES, kind_at
from dbfixtures._errors import DatabaseError
from dbfixtures._run import clock

_ABOUT = "about.json"


@dataclass(frozen=True)
class Kept:
    folder: Path
    golden: str
    cause: str
    written: float


def is_failure(error: BaseException) -> bool:
    """Not an interruption or a skip. `pytest.fail` raises no ordinary Exception."""
    return isinstance(error, Exception) or type(error).__name__ == "Failed"


def keep(clone: Clone[Any], golden: str, cause: str) -> str:
    """Save a clone, and return a line that tells how to open it. Never raises over the failure."""
    stamp = time.strftime("%Y%m%d%H%M%S", time.gmtime(clock.now()))
    folder = root() / "kept" / f"{stamp}_{secrets.token_hex(3)}"
    try:
        folder.mkdir(mode=0o700, parents=True)
        clone.keep(folder)
        about = {"format": FORMAT, "golden": golden, "cause": cause}
        about["engine"] = kind_at(clone.address).name
        (folder / _ABOUT).write_text(json.dumps(about))
        for old in all_kept()[FAILURES_KEPT:]:
            remove(old.folder)
    except Exception as error:
        remove(folder)
        return f"the database of {golden!r} could not be kept: {error}"
    command = shlex.join(["dbfixtures", "open", str(folder)])
    return f"the database of {golden!r} is kept: {command}"


def all_kept() -> list[Kept]:
    """Newest first."""
    found = []
    for file in (root() / "kept").glob(f"*/{_ABOUT}"):
        try:
            about = json.loads(file.read_text())
            found.append(Kept(file.parent, about["golden"], about["cause"], file.stat().st_mtime))
        except (OSError, ValueError, KeyError):
            continue  # A neighbour is writing or removing it.
    return sorted(found, key=lambda kept: -kept.written)


def engines_of(folder: Path) -> list[str]:
    """Name the engines that may have kept a database. Version 1 did not record which it was."""
    recorded = json.loads((folder / _ABOUT).read_text()).get("engine")
    return [recorded] if recorded else [kind.name for kind in ENGINES]


def find(text: str) -> Path | None:
    """Return the folder of a kept database, given that folder or its name."""
    for folder in (Path(text), root() / "kept" / text):
        if (folder / _ABOUT).is_file():
            return folder
    if re.fullmatch(r"\d{14}_[0-9a-f]{6}", Path(text).name):
        raise DatabaseError(
            f"{text} is no longer kept, as only the last {FAILURES_KEPT} are. "
            "Run that test again by itself."
        )
    return None
