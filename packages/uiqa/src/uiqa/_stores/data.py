"""The backend's part of a state: SQLite files, a pair of commands, and the control endpoint."""

import glob
import os
import sqlite3
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uiqa import _sqlite
from uiqa._config import Command, Config
from uiqa._errors import UiqaError
from uiqa._files import replacing
from uiqa._services.control import ControlClient
from uiqa._services.placeholders import fill
from uiqa._services.services import Services

_MAGIC = b"SQLite format 3\0"
_COMMAND_TIMEOUT = 600


@dataclass(frozen=True)
class Copy:
    """The backend's data as it once was."""

    folder: Path
    record: Mapping[str, Any]
    """What the folder holds."""


class Data:
    def __init__(self, config: Config, services: Services, control: ControlClient) -> None:
        self._settings = config.state
        self._services = services
        self._control = control
        self._roots = {"{home}": services.home, "{project}": config.folder}

    @property
    def exists(self) -> bool:
        return bool(self.databases() or self._settings.save or self._through_control)

    @property
    def is_shared(self) -> bool:
        """Whether another run of the app might use the same data."""
        return bool(self.shared_files()) or self._settings.save is not None

    def shared_files(self) -> list[Path]:
        """The SQLite files that lie outside the home."""
        files = [*self.databases(), *map(Path, self._control.databases)]
        return sorted({f.resolve() for f in files if not f.is_relative_to(self._services.home)})

    @property
    def _through_control(self) -> bool:
        return "db/restore" in self._control.routes

    def databases(self) -> list[Path]:
        """The configured files, or else each SQLite database in the home."""
        if self._settings.databases is None:
            homes = os.walk(self._services.home)
            files = [Path(folder, name) for folder, _, names in homes for name in names]
        else:
            values = {name: glob.escape(value) for name, value in self._services.values().items()}
            project = self._roots["{project}"]
            files = [
                project / found
                for pattern in self._settings.databases
                for found in glob.glob(  # noqa: PTH207 - a pattern may be absolute
                    fill("state.databases", pattern, values), root_dir=project, recursive=True
                )
            ]
        return sorted(filter(_is_sqlite, set(files)))

    def _own_databases(self) -> dict[str, Path]:
        """Those that the control endpoint leaves to us, by a name that holds in any run."""
        theirs = {Path(file).resolve() for file in self._control.databases}
        return {self._key(file): file for file in self.databases() if file.resolve() not in theirs}

    def _key(self, file: Path) -> str:
        for name, root in self._roots.items():
            if file.is_relative_to(root):
                return f"{name}/{file.relative_to(root)}"
        return str(file)

    def _file(self, key: str) -> Path:
        root, _, rest = key.partition("/")
        return self._roots[root] / rest if root in self._roots else Path(key)

    def save(self, folder: Path) -> dict[str, Any]:
        """Fill a folder, and return the record of what is in it."""
        copies = {}
        for number, (key, file) in enumerate(self._own_databases().items()):
            copies[key] = f"{number}.sqlite"
            try:
                _sqlite.save(file, folder / copies[key])
            except sqlite3.Error as error:
                raise UiqaError(f"cannot save {file}: {error}") from None
        if self._settings.save is not None:
            (folder / "command").mkdir()
            self._run("state.save", self._settings.save, folder / "command")
        if self._through_control:
            (folder / "control").mkdir()
            self._control.post("db/snapshot", folder=str(folder / "control"))
        command = self._settings.save is not None
        return {"databases": copies, "command": command, "control": self._through_control}

    def set_aside(self, name: str) -> Copy:
        """Make a copy that lasts for this run only."""
        with replacing(folder := self._services.folder / name) as draft:
            return Copy(folder, self.save(draft))

    def check(self, saved: Copy) -> None:
        """Refuse, before anything is touched, a state that could be restored only in part."""
        folder, record = saved.folder, saved.record
        for copy in record["databases"].values():
            if not _is_sqlite(folder / copy):
                raise UiqaError(f"{folder / copy} is missing or damaged; save the state again")
        ways = {"command": self._settings.restore is not None, "control": self._through_control}
        for way, available in ways.items():
            if record[way] != available:
                what = "state.save" if way == "command" else "a control endpoint"
                how = "with" if record[way] else "without"
                raise UiqaError(f"{folder} was saved {how} {what}, unlike this run; save it again")

    def newer(self, saved: Copy) -> list[Path]:
        """The databases that were made after a state was saved."""
        databases = self._own_databases().items()
        return [file for key, file in databases if key not in saved.record["databases"]]

    def restore(self, saved: Copy) -> None:
        folder = saved.folder
        for key, copy in saved.record["databases"].items():
            try:
                _sqlite.restore(folder / copy, self._file(key))
            except sqlite3.Error as error:
                raise UiqaError(f"cannot restore {self._file(key)}: {error}") from None
        if self._settings.restore is not None:
            self._run("state.restore", self._settings.restore, folder / "command")
        if self._through_control:  # Last, so that its hook drops caches of all the above.
            (folder / "control").mkdir(exist_ok=True)  # git keeps no empty folder.
            self._control.post("db/restore", folder=str(folder / "control"))

    def _run(self, key: str, command: Command, folder: Path) -> None:
        done = self._services.run(key, command, _COMMAND_TIMEOUT, state=str(folder))
        if done.returncode:
            raise UiqaError(f"{key} exited with status {done.returncode}\n{done.stdout[-2000:]}")

    def query(self, sql: str, params: Sequence[Any], database: str | None) -> dict[str, Any]:
        if database is None and "sql" in self._control.routes:
            return self._control.post("sql", sql=sql, params=list(params))
        files = self.databases()
        chosen = [f for f in files if database is None or str(f).endswith(f"/{database}")]
        if len(chosen) != 1:
            if not files:
                raise UiqaError(
                    "found no SQLite database. Keep it in {home}, list it in state.databases, or "
                    "give the app a control endpoint"
                )
            raise UiqaError(f"name one of these databases: {', '.join(f.name for f in files)}")
        try:
            return _sqlite.query(chosen[0], sql, params)
        except sqlite3.Error as error:
            raise UiqaError(f"{chosen[0].name}: {error}") from None


def _is_sqlite(file: Path) -> bool:
    try:
        if not stat.S_ISREG(file.stat().st_mode):
            return False
        with file.open("rb") as handle:
            return handle.read(len(_MAGIC)) == _MAGIC
    except OSError:
        return False  # The app has just removed it.
