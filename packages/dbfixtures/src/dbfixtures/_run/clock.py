"""The time, as it is whatever a test has done to Python's clocks."""

import os
import tempfile
import time


def now() -> float:
    """Ask the file system, since a test may have frozen or moved Python's clock."""
    with tempfile.TemporaryFile() as file:
        return os.fstat(file.fileno()).st_mtime


def steady() -> float:
    """Return the seconds for a deadline. Libraries that freeze time replace `time.monotonic`."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)
