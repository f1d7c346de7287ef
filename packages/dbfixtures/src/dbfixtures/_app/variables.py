"""The variables through which an app learns its database's address, and their templates."""

import re
import string
from collections.abc import Callable, Mapping
from pathlib import Path

from dbfixtures._engines.database import SqliteDatabase
from dbfixtures._engines.table import place_of

_OF_A_FILE = ("url", "sqlalchemy_url", "path")
_OF_A_SERVER = ("url", "sqlalchemy_url", "host", "port", "user", "password", "name")
_IDENTIFYING = {"url", "sqlalchemy_url", "path", "name"}


class Variables:
    def __init__(self, env: str | Mapping[str, str], engine: str) -> None:
        given: object = {env: "{url}"} if isinstance(env, str) else env
        if not isinstance(given, Mapping):
            raise TypeError(
                f"env is a variable's name, or a mapping of names to templates, not {env!r}"
            )
        self.templates: dict[str, str] = dict(given)
        used = {name: _placeholders(name, text, engine) for name, text in given.items()}
        self.of_the_address = [name for name in used if used[name]]
        """The others are constants."""
        self.identifying = [name for name in used if used[name] & _IDENTIFYING]
        """Those that say which database it is."""
        if not self.identifying:
            raise ValueError(
                "no template in env says which database to use. Write, for example: "
                'env={"DATABASE_URL": "{url}"}'
            )

    def pointing_at(self, address: Path | str) -> dict[str, str]:
        if isinstance(address, Path):
            file = SqliteDatabase(address, lambda: None)
            values = {"url": file.url, "path": str(address)}
            spell = _Spelling(file.sqlalchemy_url)
        else:
            place = place_of(address)
            values = {"password": "", **place.parts, "url": address}
            spell = _Spelling(place.sqlalchemy_url)
        return {
            name: template.format(**values, sqlalchemy_url=spell)
            for name, template in self.templates.items()
        }


class _Spelling:
    """Stands for `{sqlalchemy_url}`, whose format is the name of a driver."""

    def __init__(self, url_for: Callable[[str], str]) -> None:
        self._url_for = url_for

    def __format__(self, driver: str) -> str:
        return self._url_for(driver)


def _placeholders(name: object, template: object, engine: str) -> set[str]:
    if not isinstance(name, str) or not re.fullmatch(r"[^=\s\0:/]+", name):
        raise ValueError(f"env takes the names of variables, such as DATABASE_URL, not {name!r}")
    if not isinstance(template, str):
        raise TypeError(f'the template of {name} must be text, such as "{{url}}", not {template!r}')
    try:
        fields = [parts[1:] for parts in string.Formatter().parse(template) if parts[1] is not None]
    except ValueError:
        raise ValueError(
            f"the template of {name} has a brace without a partner. Write a plain brace twice."
        ) from None
    possible = _OF_A_FILE if engine == "sqlite" else _OF_A_SERVER
    for field, driver, conversion in fields:
        if field not in possible:
            known = ", ".join(f"{{{each}}}" for each in possible)
            raise ValueError(f"the template of {name} has {{{field}}}, but {engine} has: {known}")
        if conversion or (driver and not (field == "sqlalchemy_url" and driver.isidentifier())):
            raise ValueError(
                f"the template of {name} adds something to {{{field}}}. Only a driver can be "
                "chosen so, as in {sqlalchemy_url:asyncpg}."
            )
    return {str(field) for field, *_ in fields}
