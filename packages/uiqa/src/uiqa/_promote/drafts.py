"""A spec that has yet to pass. It stands where the spec will, under a name that pytest skips."""

import hashlib
import re
from pathlib import Path

from uiqa._errors import UiqaError
from uiqa._files import read_text
from uiqa._promote.spec import subject_of

_HEADER = "# This draft has not passed yet. Mend it, and run `uiqa promote --again`. [{}]\n"
_ANY_HEADER = re.compile(r"\A# This draft has not passed yet\..* \[(\w+)\] *\n")


class Draft:
    def __init__(self, spec: Path) -> None:
        self._spec = spec
        self.file = spec.with_name(f"draft_{subject_of(spec)}.py")

    @property
    def is_edited(self) -> bool:
        """Whether there is a file in its place that is not just as `write` left it."""
        if not self.file.exists():
            return False
        header = _ANY_HEADER.match(read_text(self.file))
        return not header or header[1] != _digest(self.code())

    def code(self) -> str:
        if not self.file.exists():
            raise UiqaError(f"there is no {self.file} to try again. Promote without --again")
        return _ANY_HEADER.sub("", read_text(self.file))

    def write(self, code: str) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        self.file.write_text(_HEADER.format(_digest(code)) + code, encoding="utf-8")

    def become_spec(self, code: str) -> None:
        self.file.write_text(code, encoding="utf-8")
        self.file.replace(self._spec)


def _digest(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:8]
