"""The places in which a project names its own databases, such as a `.env` file."""

import configparser
import contextlib
import io
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from urllib.parse import unquote

from dbfixtures._goldens.usage import displaced

_URL = re.compile(r"(?P<engine>sqlite|postgres|mysql|mariadb)[\w+]*://[^/]*/(?P<database>[^?]+)")
_ENV_FILES = (".env", ".env.*", "*.env", ".flaskenv")


def databases_named(names: Collection[str], folders: Collection[Path]) -> list[tuple[str, str]]:
    """List each database's name or path, with what it means if the app goes there."""
    settings = [
        (
            value,
            f"{name} named it before for_app was called, so something has read the variable too "
            "early. Call for_app above every import of the app.",
        )
        for name, value in displaced.environment().items()
        if name in names
    ]
    for file, name, value in _in_env_files(folders):
        if name.upper() in map(str.upper, names):
            settings.append((value, f"{name} in {file} names it. {_preferring(name)}"))
        elif _URL.match(value):
            advice = f"If the app reads {name}, add that variable to env."
            settings.append((value, f"{name} in {file} names it. {advice}"))
    for file in (folder / "alembic.ini" for folder in folders):
        parser = configparser.ConfigParser({"here": str(file.parent)})
        with contextlib.suppress(configparser.Error, UnicodeError):
            parser.read(file)
            advice = f"Have Alembic's env.py take its URL from {min(names)}."
            url = parser.get("alembic", "sqlalchemy.url")
            settings.append((url, f"sqlalchemy.url in {file} names it. {advice}"))
    return [(_database_in(value), meaning) for value, meaning in settings if value]


def explain_overwriting(name: str, folders: Collection[Path]) -> str | None:
    """Say from which file, if any, a variable that `for_app` has set has its present value."""
    for file, key, value in _in_env_files(folders):
        if key == name and value == os.environ.get(name):
            return f"It now has the value in {file}. {_preferring(name)}"
    return None


def _preferring(name: str) -> str:
    return (
        f"The settings must prefer the environment's {name} to that file's. In Python, call "
        "load_dotenv without override=True, put os.environ over dotenv_values, or keep "
        "pydantic-settings' usual order of sources."
    )


def _database_in(value: str) -> str:
    return unquote(url["database"]) if (url := _URL.match(value)) else value


def _in_env_files(folders: Collection[Path]) -> Iterator[tuple[Path, str, str]]:
    patterns = [*_ENV_FILES, "*/.env"]
    files = {file for folder in folders for pattern in patterns for file in folder.glob(pattern)}
    for file in sorted(filter(Path.is_file, files)):  # `.env` may also be a venv, or a pipe.
        if file.suffix not in (".example", ".sample", ".template"):
            from dotenv import dotenv_values

            with contextlib.suppress(OSError):
                text = io.StringIO(file.read_text(encoding="utf-8-sig", errors="replace"))
                values = dotenv_values(stream=text).items()
                yield from ((file, name, value) for name, value in values if value)
