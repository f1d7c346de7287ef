"""A private server that holds one clone at a time, and is as new for each.

Since the clone is alone on its server, all that changes there is that clone's doing. If anything
has changed outside its database, the server is stopped, and starts again from the golden's folder.

Otherwise the database's files are used again, since copying and removing hundreds of files is most
of what a new database costs:

1. The database's folder is moved aside, and the database is dropped. The server forgets its
   buffers, statistics, settings and grants, and passes over the folder that it does not find.
2. Each file that was written is replaced by the template's. The folder is now, byte for byte, what
   CREATE DATABASE would make.
3. CREATE DATABASE runs while an empty folder stands in for the template's, and the folder that was
   moved aside takes the place of the empty copy.

Steps 1 and 3 rest on `dropdb` and `createdb` in PostgreSQL's dbcommands.c. The FILE_COPY strategy
copies a folder without looking into it, and ends with a checkpoint, so crash recovery never replays
these steps.
"""

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import psycopg

from dbfixtures._common.folders import remove
from dbfixtures._engines import mirror
from dbfixtures._engines.handle import CannotRestoreError, unfaithful
from dbfixtures._engines.postgres.private import early
from dbfixtures._engines.postgres.private.door import SET_PASSWORD
from dbfixtures._engines.postgres.private.surroundings import Surroundings
from dbfixtures._engines.postgres.private.suspects import Suspects
from dbfixtures._engines.reader import quoted
from dbfixtures._run import harness
from dbfixtures._run.harness import log

if TYPE_CHECKING:
    from dbfixtures._engines.postgres.private.rewind.rewinder import Rewinder

TEMPLATE = "golden"

Stored = Callable[[], contextlib.AbstractContextManager[Path]]
"""Gives the golden's folder, which may be read inside the block."""

_CLONES_BETWEEN_VACUUMS = 50
_CLONES_BEFORE_WATCHING = 5
"""Ending a watch takes the kernel several milliseconds, which a short run would not win back."""

# The second tells that no process but a session reads or writes a database's files by itself.
_SETTINGS = """
SELECT current_setting('shared_preload_libraries') <> '',
    NOT current_setting('autovacuum')::bool AND current_setting('bgwriter_lru_maxpages') = '0'
        AND current_setting('io_method', true) IS DISTINCT FROM 'worker'
"""


class Host:
    def __init__(
        self, programs: Path, settings: Mapping[str, object], stored: Stored, *, reuse: bool
    ) -> None:
        self._stored = stored
        self._reuse = reuse
        self._name: str | None = None
        """The clone's database, while there is one."""
        self._oid = 0
        self._clones = 0
        self._as_new = False
        self._can_rewind = False
        self._rewinder: Rewinder | None = None
        self._suspects: Suspects | None = None
        self._own_passwords: dict[str, str | None] = {}
        """What is stored for the roles that have the server's password while this clone lasts."""
        with stored() as folder:
            self.server = early.server_on(programs, settings, folder)
        self._base = self.server.data / "base"
        try:
            self._survey()
        except BaseException:
            self.server.close()
            raise

    def _survey(self) -> None:
        """Record how a server that has just started is."""
        admin, data = self.server.admin, self.server.data
        # The first session in a database writes the file pg_internal.init, which later sessions
        # start from. If the template has that file, every clone's first session is quick.
        admin.allow_connections(TEMPLATE, True)
        no_login_trigger = {"event_triggers": "off"} if admin.version >= 170000 else {}
        admin.address.connect(TEMPLATE, **no_login_trigger).close()
        admin.vacate(TEMPLATE)
        self._properties = admin.properties(TEMPLATE)
        assert self._properties is not None
        self._template = self._base / str(self._properties.oid)
        self._aside = self._base / f"aside-{self._properties.oid}"
        self._files = {os.fsencode(file.name) for file in self._template.iterdir()}
        in_one_folder = not any(data.glob(f"pg_tblspc/*/*/{self._properties.oid}"))
        self._can_reuse = self._reuse and in_one_folder and admin.version >= 150000
        if self._aside.exists():  # The keeper has made the first clone's files ahead of time.
            if self._reusing() and harness.current().reuse != "verify":
                mirror.mirror(self._template, self._aside, self._files)
                ((self._oid,),) = admin.run("SELECT max(oid)::bigint + 1 FROM pg_database")
            else:
                remove(self._aside)
        ((self._has_libraries, self._is_still),) = admin.run(_SETTINGS)

        self._surroundings = Surroundings(self.server, self._properties)
        # If a test has left a lock in our way, it is quicker to start the server afresh.
        admin.run("SET lock_timeout = '1s'")
        self._as_new = True

    def create(self, name: str | None = None) -> str:
        """Make the clone's database, and return its name, which is a new one unless given."""
        if self._as_new:
            try:
                return self._create(name)
            except (psycopg.Error, OSError) as error:
                log.debug("the server will be started afresh: %s", error)
        self.server.stop()
        with self._stored() as folder:
            self.server.start(folder / "data")
        self._survey()
        return self._create(name)

    def _create(self, known_name: str | None) -> str:
        admin = self.server.admin
        name = known_name or admin.new_name()
        self._as_new = False
        if self._aside.exists() and harness.current().reuse != "off":
            self._create_from_old_files(name, closed=known_name is not None)
            log.debug("restored %s", name)
        else:
            admin.copy(name, TEMPLATE, f"ALLOW_CONNECTIONS {known_name is None}")
            ((self._oid,),) = admin.run("SELECT oid FROM pg_database WHERE datname = %s", name)
            if self._reusing():
                for file in (self._base / str(self._oid)).iterdir():
                    mirror.mark(file)
        assert self._properties is not None
        admin.apply(name, self._properties)
        if known_name is not None:  # A pool that knows the name may only now come in.
            admin.allow_connections(name, True)
        self._name = name
        self._can_rewind = self._reusing() and self._is_still and not self._has_libraries
        return name

    def _reusing(self) -> bool:
        return self._can_reuse and harness.current().reuse != "off"

    def _create_from_old_files(self, name: str, *, closed: bool) -> None:
        hidden = self._template.rename(self._base / "hidden")
        try:
            self._template.mkdir()
            self._template.chmod(0o755)  # The server may be another user.
            self.server.admin.copy(
                name, TEMPLATE, f"OID {self._oid} ALLOW_CONNECTIONS {not closed}"
            )
        finally:
            hidden.replace(self._template)
        self._aside.replace(self._base / str(self._oid))

    def password_for(self, role: str, own: str | None) -> str:
        door, admin = self.server.door, self.server.admin
        return door.password_for(admin, role, own, self._own_passwords, self._set_password)

    def _set_password(self, role: str, stored: str | None) -> None:
        with self._surroundings.excusing(self._oid):
            self.server.admin.run(SET_PASSWORD, stored, role)

    def reset(self, name: str) -> bool:
        """Restore the clone. Return whether all the connections that were open are still good."""
        if self._name is not None and self._can_rewind and self._reusing():
            try:
                self._rewinder = self._rewinder or self._new_rewinder(name)
                sound = self._rewinder.rewind(verify=harness.current().reuse == "verify")
            except (CannotRestoreError, psycopg.Error, OSError) as reason:
                log.debug("%s will be replaced: %s", name, reason)
            except BaseException:  # It may have got half way, so the next reset starts afresh.
                self._can_rewind = False
                raise
            else:
                log.debug("restored %s in place", name)
                return sound
        roles = list(self._own_passwords)
        try:
            self.drop()
        finally:
            self.create(name)
        for role in roles:
            self.password_for(role, None)
        return False

    def _new_rewinder(self, name: str) -> "Rewinder":
        from dbfixtures._engines.postgres.private.rewind.rewinder import Rewinder

        if change := self._surroundings.change_in_files():  # Before our own visit hides that.
            raise CannotRestoreError(change)
        return Rewinder(self.server, self._surroundings, name, self._oid)

    @property
    def folder(self) -> Path:
        return self.server.data.parent

    def leave(self) -> None:
        self.leave_the_database()
        self.server.leave()

    def close(self) -> None:
        self.leave_the_database()
        if self._suspects is not None:
            self._suspects.close()
        self.server.close()

    def leave_the_database(self) -> None:
        if self._rewinder is not None:
            self._rewinder.close()
            self._rewinder = None

    def drop(self) -> None:
        """End the clone, and all that it has done to the server."""
        self.leave_the_database()
        name, self._name = self._name, None
        if name is None:
            return
        try:
            reason = self._drop(name)
        except (psycopg.Error, OSError) as error:
            reason = str(error)
        self._own_passwords.clear()
        if reason is None:
            self._as_new = True
        else:
            log.debug("after %s, the server will be started afresh: %s", name, reason)
            self.server.stop()

    def _drop(self, name: str) -> str | None:
        """Drop the database. Return why the server is not as new, if it is not."""
        if self._has_libraries:
            return "its shared_preload_libraries may remember the test"
        admin, reusing = self.server.admin, self._reusing()
        admin.allow_connections(name, False)
        admin.end_sessions(None)
        if reusing:
            if self._aside.exists():
                remove(self._aside)
            (self._base / str(self._oid)).rename(self._aside)
        admin.run(f"DROP DATABASE {quoted(name)} WITH (FORCE)")
        around = self._surroundings
        if change := around.change_in_catalogs(self._oid) or around.change_in_files():
            return change
        for role, stored in self._own_passwords.items():
            self._set_password(role, stored)
        if reusing:
            self._restore_the_files()
        self._clones += 1
        if self._clones % _CLONES_BETWEEN_VACUUMS == 0:
            admin.run("VACUUM pg_database, pg_shdepend, pg_db_role_setting")
        return None

    def _restore_the_files(self) -> None:
        if self._suspects is None and self._clones >= _CLONES_BEFORE_WATCHING:
            self._suspects = Suspects()
        suspects = self._suspects.since_last_time(self._aside) if self._suspects else None
        names = self._files if suspects is None else self._files & suspects
        mirror.mirror(self._template, self._aside, names)
        if harness.current().reuse == "verify" and (
            files := mirror.differences(self._template, self._aside)
        ):
            raise unfaithful(f"its files {', '.join(files)}")
