"""Refusing a file of a saved database that is no longer as it was written."""

import hashlib
from pathlib import Path

from dbfixtures._errors import DatabaseError


def checked(file: Path, digest: str) -> Path:
    try:
        with file.open("rb") as content:
            if hashlib.file_digest(content, "sha256").hexdigest() != digest:
                raise ValueError("its content has changed")
    except (OSError, ValueError) as error:
        raise damaged(file, error) from None
    return file


def damaged(file: Path, reason: object) -> DatabaseError:
    return DatabaseError(f"{file} is missing or damaged ({reason}); save it again")
