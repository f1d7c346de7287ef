"""The secrets of one run, and text with each of them replaced by its name. No I/O."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from uiqa._secrets import spellings

PASSWORD = "UIQA_PASSWORD"
PASSWORD_FIELDS = "input[type=password], input[autocomplete$=-password]"
_SHORTEST = 4  # Anything shorter would be found inside ordinary words and numbers.
_SHORTEST_CUT = 6


class _Secret(NamedTuple):
    name: str
    is_everywhere: bool
    pattern: re.Pattern[str]


class Secrets:
    def __init__(self) -> None:
        self._known: dict[str, _Secret] = {}
        self.changes = 0

    def __bool__(self) -> bool:
        return bool(self._known)

    def add(self, value: str, name: str = PASSWORD, *, everywhere: bool) -> None:
        """One that is not hidden `everywhere` is hidden where it stands alone, as a value."""
        everywhere = everywhere and len(value.strip()) >= _SHORTEST
        old = self._known.get(value)
        if value and (old is None or everywhere > old.is_everywhere):
            source = spellings.anywhere(value) if everywhere else spellings.as_a_value(value)
            secret = _Secret(old.name if old else name, everywhere, re.compile(source, re.M))
            known = {**self._known, value: secret}
            # Longest first, since one may hold another. Another thread may be reading the old dict.
            self._known = dict(sorted(known.items(), key=lambda item: -len(item[0])))
            self.changes += 1

    def values(self) -> list[str]:
        return list(self._known)

    def is_everywhere(self, value: str) -> bool:
        return value in self._known and self._known[value].is_everywhere

    def spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, end and name of each secret in a text. They may overlap."""
        for value, secret in self._known.items():
            yield from ((*found.span(), secret.name) for found in secret.pattern.finditer(text))
            if secret.is_everywhere and len(value) > _SHORTEST_CUT:
                yield from ((*span, secret.name) for span in _cut_short(text, value))

    def mask(self, text: str) -> str:
        pieces, done = [], 0
        for start, end, name in sorted(self.spans(text), key=lambda span: (span[0], -span[1])):
            if start >= done:
                pieces += [text[done:start], f"${name}"]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def mask_value(self, text: str) -> str:
        """Also hide a short secret that is the whole of the text."""
        for value, secret in self._known.items():
            if text in (value, json.dumps(value, ensure_ascii=False)):
                return f"${secret.name}" if text == value else f'"${secret.name}"'
        return self.mask(text)

    def masked(self, data: Any) -> Any:
        """A copy of what JSON can hold."""
        if not self._known:
            return data
        if isinstance(data, dict):
            return {self.mask(str(key)): self.masked(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return list(map(self.masked, data))
        return self.mask_value(data) if isinstance(data, str) else data


def _cut_short(text: str, value: str) -> Iterator[tuple[int, int]]:
    """Playwright, pytest and uiqa all put dots in the place of what makes a text too long."""
    for dots in re.finditer(r"…|\.\.\.", text):
        start, end = dots.span()
        head = text.find(value[:_SHORTEST_CUT], max(start - len(value), 0), start)
        if head >= 0 and value.startswith(text[head:start]):
            yield head, start
        tail = text.find(value[-_SHORTEST_CUT:], end, end + len(value))
        if tail >= 0 and value.endswith(text[end : tail + _SHORTEST_CUT]):
            yield end, tail + _SHORTEST_CUT
