"""The backend's part of a state: the home, the databases, two commands and the control endpoint.

This saves, checks and puts back each part. `_instance/rewind.py` knows in which order.
"""

import contextlib
import stat
import tempfile
from pathlib import Path

from uiqa._config import Config
from uiqa._errors import UiqaError
from uiqa._files import replacing
from uiqa._services import activity
from uiqa._services.control import ControlClient
from uiqa._services.services import Services
from uiqa._stores import schema, tree
from uiqa._stores.claims import Claims
from uiqa._stores.commands import Commands
from uiqa._stores.copies import CONTROL_DATABASE, Copy, Record, schema_of_copy
from uiqa._stores.databases import Databases, RuinedError, Version, version_of
from uiqa._stores.files import Files
from uiqa._stores.home import Home, Stamp, Survey
from uiqa._stores.inputs import some
from uiqa._stores.migrations import Migrations, Schemas
from uiqa._stores.queries import Queries
from uiqa._stores.servers import Servers, key_of


class Data:
    def __init__(self, config: Config, services: Services, control: ControlClient) -> None:
        self._services = services
        self._control = control
        self.commands = Commands(config, services)
        self.home = home = Home(
            services.home,
            config.state.ignore,
            lambda: activity.mapped_files(services.family(), services.home),
            has_window=services.desktop is not None,
            skips_servers=self.commands.exist,
        )
        self.files = Files(home, services)
        self.databases = Databases(config, services, control, home)
        self.servers = Servers(services.databases.servers)
        self.queries = Queries(services, control, self.databases, self.servers)
        self.migrations = Migrations(home, self.databases, self.servers)
        self.generation = 0
        """Grows whenever uiqa itself puts data back, or renews it."""
        self.claims = Claims(config.folder, services.instance)
        services.around_command = self.migrations.around_command

    @property
    def exists(self) -> bool:
        """Whether the app has a database that uiqa knows of."""
        others = self.servers.names or self.commands.exist or self._control.restores
        return bool(others or self.databases.for_queries())

    @property
    def is_shared(self) -> bool:
        """Whether another run of the app would use the same data."""
        return bool(self.databases.shared()) or self.commands.are_shared

    def claim(self) -> None:
        """Refuse to go on if another run is using data that this one would share."""
        for file in self.databases.shared():
            self.claims.database(file)
        self.commands.claim(self.claims)

    def save(
        self, folder: Path, *, home: bool = True, command: bool = True, control: bool = True
    ) -> Copy:
        """Fill a folder. The options leave parts out, and the servers go with the home."""
        command, control = command and self.commands.exist, control and self._control.restores
        record = Record(databases={}, command=command, control=control, epoch=self.migrations.epoch)
        copy, survey = Copy(folder, record), Survey()
        if home:
            record.files = self.files.save(copy.contents)
            survey.databases = {n for n, entry in record.files.items() if entry.kind == "database"}
            self.servers.save(folder)
            record.servers = self.servers.schemas()
        theirs = self.databases.of_control() if control else []
        files = self.databases.all(survey)
        for key, file in files.items():
            if key not in theirs and (home or not key.startswith("{home}/")):
                record.databases[key] = name = f"{len(record.databases)}.sqlite"
                self.databases.save(file, folder / name)
        if command:
            self.commands.save(copy.of_command)
        if control:
            copy.of_control.mkdir()
            self._control.post("db/snapshot", folder=str(copy.of_control))
        record.incidental = self.migrations.incidental(self.schemas(copy))
        return copy

    def set_aside(self, name: str, **parts: bool) -> Copy:
        """Make a copy that lasts for this run only."""
        with replacing(folder := self._services.folder / name) as draft:
            return Copy(folder, self.save(draft, **parts).record)

    def _copies(self, copy: Copy) -> dict[str, Path]:
        """The copy of each database, with the control endpoint's if that can be told."""
        copies = {key: copy.folder / name for key, name in copy.record.databases.items()}
        theirs = self.databases.of_control()
        if len(theirs) == 1 and (file := copy.of_control / CONTROL_DATABASE).exists():
            copies[theirs[0]] = file
        return copies

    def schemas(self, copy: Copy) -> Schemas:
        of_files = {key: schema_of_copy(file) for key, file in self._copies(copy).items()}
        return of_files | copy.record.servers

    def control_has_more(self, copy: Copy, than: Copy) -> bool:
        """Whether the endpoint saved what `than` cannot put back while the app is down."""
        saved = {file.name for file in copy.of_control.glob("*")}
        known = self._copies(than).keys() >= set(self.databases.of_control())
        return bool(saved - {CONTROL_DATABASE}) or bool(saved and not known)

    def check(self, copy: Copy, survey: Survey) -> None:
        """Refuse, before anything is touched, a state that does not fit this run."""
        folder, record = copy.folder, copy.record
        served = set(map(key_of, self.servers.names))
        for what, was, available in (
            *((f"[{key}]", key not in served, key in served) for key in served ^ {*record.servers}),
            ("state.save", record.command, self.commands.exist),
            ("a control endpoint", record.control, self._control.restores),
        ):
            if was != available:
                how = "with" if was else "without"
                raise UiqaError(f"{folder} was saved {how} {what}, unlike this run; save it again")
        saved, files = self.schemas(copy), self.databases.all(survey)
        allowed = {*served, *files, *map(self.databases.key, self.databases.shared())}
        entries = (record.files or {}).items()
        allowed |= {f"{{home}}/{name}" for name, entry in entries if entry.kind == "database"}
        for key in saved.keys() - allowed:
            if not self.databases.may_make(key):
                raise UiqaError(
                    f"{folder} has a copy of {key}, which is outside the home and not in "
                    "state.databases. List it there, or save the state again"
                )
        for key in set(self.databases.of_control()) - saved.keys():
            files.pop(key, None)  # It is compared as a dump.
        if record.version == 1:  # It had the configured databases alone, and a web view's too.
            files = {key: file for key, file in files.items() if key in saved}
        live = self.migrations.live(files)
        if record.version == 1:
            saved = {key: each for key, each in saved.items() if key in live}
        found = self.migrations.differences(saved, live, record.incidental)
        if found := found or self.dump_differences(copy):
            raise UiqaError(
                f"the state {folder.name!r} is from another schema: {some(found)}. Restoring it "
                "would undo that, so nothing was changed. Make the state again: `uiqa restart "
                f"--fresh`, its steps, and `uiqa state save {folder.name}`"
            )

    def dump_differences(self, copy: Copy) -> list[str]:
        """Compare a state's dumps with new ones, if their format is one that can be read."""
        known = [CONTROL_DATABASE] if len(self.databases.of_control()) == 1 else []
        of_command, of_control = (
            schema.of_dumps(copy.of_command),
            schema.of_dumps(copy.of_control, known),
        )
        if not (of_command or of_control):
            return []
        with tempfile.TemporaryDirectory(dir=self._services.folder) as folder:
            now = self.save(
                Path(folder), home=False, command=bool(of_command), control=bool(of_control)
            )
            live = schema.of_dumps(now.of_command) | schema.of_dumps(now.of_control, known)
        saved, same_code = of_command | of_control, copy.record.epoch == self.migrations.epoch
        return schema.differences(saved, live, {*saved, *live} if same_code else ())

    def extra_outside(self, copy: Copy) -> list[Path]:
        """The databases outside the home that were made after a copy. Format 1 cannot tell."""
        known = {*self._copies(copy), *self.databases.of_control() * copy.record.control}
        files = self.databases.outside() if copy.record.version > 1 else []
        return [file for file in files if self.databases.key(file) not in known]

    def need_a_stop(self, copy: Copy, changes: tree.Changes, survey: Survey) -> bool:
        missing = any(not self.databases.file(key).exists() for key in copy.record.databases)
        return missing or bool(self.extra_outside(copy)) or self.files.need_a_stop(changes, survey)

    def put_while_stopped(self, copy: Copy) -> None:
        self.generation += 1
        self.files.put_while_stopped(copy)
        if copy.record.servers:
            self.servers.restore(copy.folder, may_disconnect=True)
        for file in self.extra_outside(copy):
            self.databases.put_away(file)
        for key, file in self._copies(copy).items():
            self.databases.restore(file, self.databases.file(key), stopped=True)

    def put_databases(self, copy: Copy) -> None:
        """The app may have them open."""
        self.generation += 1
        if copy.record.servers and not self.servers.restore(copy.folder, may_disconnect=False):
            raise RuinedError(
                "cannot restore the database while the app runs: the app keeps a transaction "
                "open that has written, never stops writing, or has changed the schema"
            )
        for key, name in copy.record.databases.items():
            self.databases.restore(copy.folder / name, self.databases.file(key), stopped=False)

    def put_command(self, copy: Copy) -> None:
        if copy.record.command:
            self.generation += 1
            self.commands.restore(copy.of_command)

    def try_command(self, copy: Copy) -> bool:
        """Run it although a service that it needs may be down, and say whether it worked."""
        with contextlib.suppress(UiqaError):
            self.put_command(copy)
            return True
        return False

    def put_control(self, copy: Copy) -> None:
        if copy.record.control:
            self.generation += 1
            copy.of_control.mkdir(exist_ok=True)  # git keeps no empty folder.
            self._control.post("db/restore", folder=str(copy.of_control))

    def versions(self, survey: Survey, *, of_control: bool = True) -> dict[str, Version]:
        """Something for each file, which any change to it alters. A folder gives only its mode."""
        found: dict[str, Version] = {
            name: (Stamp(stamp.mode, 0, 0, 0, 0) if stat.S_ISDIR(stamp.mode) else stamp,)
            for name, stamp in survey.stamps.items()
            if name not in survey.databases
        }
        with contextlib.suppress(UiqaError):  # A restore will mend it.
            found |= {key: (Stamp(0, it, 0, 0, 0),) for key, it in self.servers.versions().items()}
        skipped = [] if of_control else self.databases.of_control()
        files = self.databases.all(survey).items()
        return found | {key: version_of(file) for key, file in files if key not in skipped}
