"""A copy of the home's files: making one, finding what differs from it, and putting that back.

The copy is a list of entries, and a folder that has each content under its SHA-256. So it loses
nothing in git, which keeps no empty folder, no time and few modes.
"""

import contextlib
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct

from uiqa._common.folders import remove
from uiqa._common.inputs import hash_of
from uiqa._errors import UiqaError
from uiqa._stores.home import Home, Stamp, Survey, permitted, stamp_of

_ATTEMPTS = 8
_KINDS = {
    "file": stat.S_IFREG,
    "database": stat.S_IFREG,
    "folder": stat.S_IFDIR,
    "link": stat.S_IFLNK,
}
_UNSAFE = re.compile(r"\0|/\.{0,2}/")


class Entry(Struct, frozen=True, omit_defaults=True):
    kind: Literal["file", "folder", "link", "database"]
    """A database's content is copied through SQLite, and not here."""
    mode: int = 0
    content: str = ""
    """A file's SHA-256, or a link's target."""
    size: int = 0
    modified: int = 0
    from_start: bool = False
    """Whether the app wrote this content as it started, as it would a token."""


Entries = Mapping[str, Entry]


def save(home: Home, contents: Path, from_start: Mapping[str, str]) -> dict[str, Entry]:
    """Copy until a second look finds no change, so that the files are those of one moment."""
    contents.mkdir()
    survey, sizes = home.survey(), dict[str, int]()
    for _ in range(_ATTEMPTS):
        files = plain_files(survey)
        digests = home.digests(files)
        for name, digest in list(digests.items()):
            if digest not in sizes:
                digests[name] = _keep(home.path / name, contents, sizes)
        copied, survey = survey, home.survey()
        if not (moving := {name for name, _ in files.items() ^ plain_files(survey).items()}):
            break
    for folder in survey.servers:
        if any(is_within(name, [folder]) for name in moving):
            raise UiqaError(
                f"a database server keeps writing to {home.path / folder}, so a copy would be "
                "damaged. Have state.save dump that database"
            )
    entries = {}
    for name, stamp in sorted(copied.stamps.items()):
        mode = stat.S_IMODE(stamp.mode)
        if digest := digests.get(name, ""):
            is_fresh = from_start.get(name) == digest
            entries[name] = Entry("file", mode, digest, sizes[digest], stamp.modified, is_fresh)
        elif stat.S_ISLNK(stamp.mode):
            entries[name] = Entry("link", content=_target(home, name))
        elif name not in files:
            entries[name] = Entry("database" if name in copied.databases else "folder", mode)
    for unused in sizes.keys() - digests.values():
        (contents / unused).unlink()
    return entries


def plain_files(survey: Survey) -> dict[str, Stamp]:
    return {
        name: stamp
        for name, stamp in survey.stamps.items()
        if stat.S_ISREG(stamp.mode) and name not in survey.databases
    }


def is_within(name: str, folders: Iterable[str]) -> bool:
    return any(name == folder or name.startswith(f"{folder}/") for folder in folders)


def _keep(file: Path, contents: Path, sizes: dict[str, int]) -> str:
    """Name the copy by what it holds, since the file may have changed again, or gone."""
    try:
        with permitted(file, 0o400):
            draft = Path(shutil.copyfile(file, contents / "draft"))
    except FileNotFoundError:
        return ""
    sizes[digest := hash_of(draft)] = draft.stat().st_size
    draft.replace(contents / digest)
    return digest


def _target(home: Home, name: str) -> str:
    """The next run has its home elsewhere."""
    target = os.readlink(home.path / name)  # noqa: PTH115 - a Path would tidy it
    return (
        "{home}" + target[len(str(home.path)) :] if is_within(target, [str(home.path)]) else target
    )


def check(entries: Entries, contents: Path) -> None:
    """Refuse a list that would write outside the home, or whose contents are not all there."""
    present = set(os.listdir(contents)) if contents.is_dir() else set()  # noqa: PTH208
    folders = {""} | {name for name, entry in entries.items() if entry.kind == "folder"}
    for name, entry in entries.items():
        if _UNSAFE.search(f"/{name}/") or name.rpartition("/")[0] not in folders:
            raise UiqaError(f"{contents.parent} is damaged: {name!r} is not a path in the home")
        if entry.kind == "file" and entry.content not in present:
            raise _damaged(contents, name)


def _damaged(contents: Path, name: str) -> UiqaError:
    return UiqaError(
        f"the copy of {name} in {contents} is missing or damaged; save the state again"
    )


@dataclass
class Changes:
    """What would make the home like a copy."""

    entries: Entries
    contents: Path
    surplus: list[str]
    """To be removed, because the copy has nothing there, or something of another kind."""
    wrong: list[str]
    """To be made or written."""
    retouched: list[str]
    """Only the mode or the time differs."""

    def __bool__(self) -> bool:
        return bool(self.surplus or self.wrong or self.retouched)

    def verify(self) -> None:
        for name in self.wrong:
            entry = self.entries[name]
            if entry.kind == "file" and hash_of(self.contents / entry.content) != entry.content:
                raise _damaged(self.contents, name)

    def spare(self, paths: Iterable[str]) -> None:
        """Leave these as they are, with all that is in them."""
        spared = list(paths)
        for names in (self.surplus, self.wrong, self.retouched):
            names[:] = [name for name in names if not is_within(name, spared)]


def compare(home: Home, survey: Survey, entries: Entries, contents: Path) -> Changes:
    surplus, wrong, retouched, alike = [], [], [], {}
    for name, stamp in survey.stamps.items():
        entry = entries.get(name)
        if (
            entry is None
            or _KINDS[entry.kind] != stat.S_IFMT(stamp.mode)
            or (entry.kind == "database") != (name in survey.databases)
            or (entry.kind == "link" and entry.content != _target(home, name))
        ):
            surplus.append(name)
        elif entry.kind == "file" and entry.size != stamp.size:
            wrong.append(name)
        elif entry.kind != "link":
            if entry.kind == "file":
                alike[name] = stamp
            is_older = entry.kind == "file" and entry.modified != stamp.modified
            if is_older or entry.mode != stat.S_IMODE(stamp.mode):
                retouched.append(name)
    digests = home.digests(alike)
    wrong += [name for name in alike if digests.get(name) != entries[name].content]
    missing = entries.keys() - (survey.stamps.keys() - set(surplus))
    changes = Changes(entries, contents, surplus, sorted({*wrong, *missing}), retouched)
    if missing:  # The survey has left these out, and the copy may be from a time when it did not.
        changes.spare([*filter(home.is_ignored, missing), *survey.servers * home.skips_servers])
    return changes


def apply(home: Home, changes: Changes) -> None:
    """A database is only given its place here, as an empty file."""
    changes.verify()
    for name in reversed(changes.surplus):
        path = home.path / name
        with permitted(path.parent, 0o700):
            if path.is_dir() and not path.is_symlink():
                with contextlib.suppress(OSError):  # It holds a socket, or something ignored.
                    path.rmdir()
            else:
                path.unlink(missing_ok=True)
    for name in changes.wrong:
        with permitted(home.path / posixpath.dirname(name), 0o700):
            _make(home, name, changes.entries[name], changes.contents)
    written = {}
    for name in sorted({*changes.wrong, *changes.retouched}, reverse=True):
        entry, path = changes.entries[name], home.path / name
        if entry.kind != "link":
            path.chmod(entry.mode)
        if entry.kind == "file":
            os.utime(path, ns=(entry.modified, entry.modified))
            written[name] = stamp_of(path.lstat())
    home.digests(written)  # Now, so that the next restore need not read them.


def _make(home: Home, name: str, entry: Entry, contents: Path) -> None:
    path = home.path / name
    if entry.kind == "file":
        # In place if that harms no other name, so that an app which has it open sees the change.
        with contextlib.suppress(OSError):
            if stat.S_ISREG((status := path.lstat()).st_mode) and status.st_nlink == 1:
                shutil.copyfile(contents / entry.content, path)
                return
    if os.path.lexists(path):
        remove(path)
    if entry.kind == "file":
        shutil.copyfile(contents / entry.content, path)
    elif entry.kind == "link":
        inside = is_within(entry.content, ["{home}"])
        path.symlink_to(entry.content.replace("{home}", str(home.path), inside))
    elif entry.kind == "folder":
        path.mkdir()
    else:
        path.touch()
