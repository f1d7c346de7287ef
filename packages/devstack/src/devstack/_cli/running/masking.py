"""Masking passwords in what `up` and the other commands show."""

import contextlib
import itertools
import json
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

_MASK = "***"
_KEY = r"(?:password|passwd|secret|token|(?:api|secret|access|private)[_-]?key)"
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_FLAG = rf"--[\w-]{{0,40}}(?:{_KEY}|pass)"
# A password in base64 may have a slash in it. What begins as a port does is no such password.
_IN_URL = re.compile(r'(://[^/\s:@"[]*:)([^\s/"]+|(?!\d+\W)[^\s"@]{1,256})(?=@)')
_BY_ITS_PLACE = re.compile(
    rf"""({_KEY}(?:=|["'] ?: ?(?=["']))|password: +|{_FLAG} (?!-))({_QUOTED}|[^\s&"']+)""",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(rf"(?:{_KEY}|(?:^|_)pass|_key|_pwd|passphrase)$", re.IGNORECASE)

_SHORTEST = 6
_ORDINARY = {"postgres", "password", "secret", "enabled", "disabled"}
"""Masking these wherever they stand would hide much that is no secret."""


class Masks:
    """Hides what stands in a password's place, and the secrets that it has learnt, anywhere."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._pattern: re.Pattern[str] | None = None

    def learn(self, env: Mapping[str, str], argv: Sequence[str] = ()) -> None:
        found = [value for name, value in env.items() if _SECRET_NAME.search(name)]
        found += [value for flag, value in itertools.pairwise(argv) if re.fullmatch(_FLAG, flag)]
        for text in (*env.values(), *argv):
            for _, password in _IN_URL.findall(text):
                found += [password, unquote(password)]
            found += [value.strip("\"'") for _, value in _BY_ITS_PLACE.findall(text)]
        lines = (line.strip() for secret in found for line in secret.splitlines())
        self._known |= {line for line in lines if len(line) >= _SHORTEST} - _ORDINARY
        if self._known:
            longest_first = sorted(self._known, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def apply(self, text: str) -> str:
        """A line of JSON stays valid, as it may be on its way to a log collector."""
        if text.startswith("{"):
            with contextlib.suppress(ValueError, RecursionError):
                masked = self._in_json(data := json.loads(text))
                return text if masked == data else json.dumps(masked)
        if self._pattern is not None:
            text = self._pattern.sub(_MASK, text)
        return _BY_ITS_PLACE.sub(_keeping_quotes, _IN_URL.sub(rf"\1{_MASK}", text))

    def _in_json(self, data: object, key: str = "") -> object:
        if isinstance(data, dict):
            return {name: self._in_json(value, name) for name, value in data.items()}
        if isinstance(data, list):
            return [self._in_json(each) for each in data]
        if isinstance(data, str):
            return _MASK if re.search(f"{_KEY}$", key, re.IGNORECASE) else self.apply(data)
        return data


def _keeping_quotes(found: re.Match[str]) -> str:
    before, value = found.groups()
    quote = value[0] if value[0] in "\"'" else ""
    return f"{before}{quote}{_MASK}{quote}"
