"""The files that a golden is made from."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from dbfixtures._common import inputs
from dbfixtures._errors import GoldenError


class Inputs:
    """The content of some files at one moment."""

    def __init__(
        self, folder: Path, patterns: Sequence[str], ignores: Callable[[str], bool]
    ) -> None:
        self._ignores = ignores
        self._folder = folder
        self._patterns = patterns
        self._stamps = self._stat()
        self.hashes = {name: inputs.hash_of(folder / name) for name in sorted(self._stamps)}

    def changes(self) -> list[str]:
        """Name the files that have been written since, even if they were put back."""
        stamps = self._stat()
        return sorted({name for name, _ in stamps.items() ^ self._stamps.items()})

    def edited_since(self, moment: float) -> bool:
        """Whether this process may have read an older version of an input before that moment."""
        return any(modified / 1e9 > moment + 1e-6 for modified, _ in self._stamps.values())

    def _stat(self) -> dict[str, tuple[int, int]]:
        stamps = {}
        for pattern in self._patterns:
            if not (files := [self._folder / name for name in inputs.files(self._folder, pattern)]):
                raise GoldenError(f"the input {pattern!r} matches no file under {self._folder}")
            for file in (file for file in files if not self._ignores(os.path.normpath(file))):
                status = file.stat()
                stamps[os.path.relpath(file, self._folder)] = status.st_mtime_ns, status.st_size
        return stamps
