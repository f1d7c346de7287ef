"""The time, for deciding what is old enough to remove."""

import os
import tempfile


def now() -> float:
    """Ask the file system, since a test may have frozen or moved Python's clock."""
    with tempfile.TemporaryFile() as file:
        return os.fstat(file.fileno()).st_mtime
