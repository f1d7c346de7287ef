"""Reading TOML, for the runners that are configured in it."""

import re
import tomllib
from typing import Any

from skill_check._repository import Repository, UnreadableError
from skill_check._subjects.interface import Definition


class TomlFile:
    def __init__(self, repository: Repository, path: str) -> None:
        self.path = path
        self._text = repository.read(path)
        try:
            self._root = tomllib.loads(self._text)
        except (ValueError, RecursionError) as error:
            line = re.search(r"at line (\d+)", str(error))
            why = f"is not valid TOML: {error}"
            raise UnreadableError(path, why, int(line[1]) if line else 1) from None

    def table(self, *keys: str) -> dict[str, Any]:
        """Give the table under these keys, which is empty if it is absent."""
        found = self._root
        for depth, key in enumerate(keys, 1):
            if not isinstance(found := found.get(key, {}), dict):
                raise UnreadableError(self.path, f"must have a table at {'.'.join(keys[:depth])}")
        return found

    def definition(self, name: str, table: str) -> Definition:
        """The parser keeps no lines, so this is the name's first use as a key under that table."""
        key = re.compile(rf"""(?m)(?:^|\.)["']?{re.escape(name)}["']? *[=\].]""")
        start = max(self._text.find(table), 0)
        found = key.search(self._text, start)
        offset = found.start() if found else max(self._text.find(name, start), 0)
        return Definition(name, self.path, self._text.count("\n", 0, offset) + 1)


def strings(value: Any) -> list[str]:
    """Read a setting that is one string or a list of them."""
    return [item for item in (value if isinstance(value, list) else [value]) if type(item) is str]
