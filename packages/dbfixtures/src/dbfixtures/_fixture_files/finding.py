"""From a fixture's name and the code that asks for it to a file."""

import difflib
import enum
import os
import sysconfig
import traceback
from pathlib import Path
from types import FrameType

from dbfixtures._errors import FixtureFileError

__tracebackhide__ = True

Name = str | enum.Enum | os.PathLike[str]

_SUFFIXES = (".yaml", ".yml")
_RUNNERS = ("_pytest.", "unittest.case")
_LIBRARIES = {sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")}


def find(name: Name, caller: FrameType) -> Path:
    spellings = _spellings(name)
    wanted = Path(spellings[0])
    folders = [wanted.parent] if wanted.is_absolute() else _folders(caller)
    for folder in folders:
        for spelling in spellings:
            suffixes = [""] if spelling.lower().endswith(_SUFFIXES) else _SUFFIXES
            paths = [folder / f"{spelling}{suffix}" for suffix in suffixes]
            match [path for path in paths if path.is_file()]:
                case [path]:
                    return path
                case [one, other]:
                    raise FixtureFileError(
                        f"both {one} and {other.name} exist; delete one, or give the suffix"
                    )
    raise FixtureFileError(_not_found(wanted, folders))


def _spellings(name: Name) -> list[str]:
    if not isinstance(name, enum.Enum):
        return [os.fspath(name).removeprefix(f"testdata{os.sep}")]
    if isinstance(name.value, str | os.PathLike):
        return _spellings(name.value)
    return [name.name, name.name.lower()]


def _folders(caller: FrameType) -> list[Path]:
    """Return the testdata folders of the test or fixture, and then of the helpers it called."""
    folders = []
    for frame, _ in traceback.walk_stack(caller):
        if frame.f_globals.get("__name__", "").startswith(_RUNNERS):
            break
        if file := frame.f_globals.get("__file__"):
            folder = Path(file).absolute().with_name("testdata")
            if folder.is_dir() or not any(map(folder.is_relative_to, _LIBRARIES)):
                folders.append(folder)
        if frame.f_code.co_name == "<module>":  # Whoever imports a module has no say.
            break
    return list(dict.fromkeys(reversed(folders))) or [Path("testdata").absolute()]


def _not_found(wanted: Path, folders: list[Path]) -> str:
    name = wanted.name if wanted.is_absolute() else str(wanted)
    file = name if wanted.suffix.lower() in _SUFFIXES else f"{name}.yaml (or .yml)"
    present = {
        str(path.relative_to(folder).with_suffix("")).lower(): str(path.relative_to(folder))
        for folder in folders
        for path in folder.glob("*" if wanted.is_absolute() else "**/*")
        if path.suffix.lower() in _SUFFIXES
    }
    stem = name.lower().removesuffix(".yaml").removesuffix(".yml")
    places = " or ".join(f"{f}{'' if f.is_dir() else ' (no such folder)'}" for f in folders)
    message = f"there is no {file} in {places}"
    if near := difflib.get_close_matches(stem, present):
        return f"{message}; did you mean {' or '.join(present[key] for key in near)}?"
    if present:
        more = ", ..." if len(present) > 10 else ""
        return f"{message}; found {', '.join(sorted(present.values())[:10])}{more}"
    return message
