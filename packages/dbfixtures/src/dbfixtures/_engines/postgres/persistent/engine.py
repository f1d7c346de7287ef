"""Filling a persistent clone from a golden's data folder, and opening it."""

import contextlib
import re
from pathlib import Path

import psycopg

from dbfixtures._engines.data_folders import copy_data
from dbfixtures._engines.interface import Order, Refill
from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.postgres.handle import PostgresHandle
from dbfixtures._engines.postgres.persistent.server import DurableServer
from dbfixtures._engines.postgres.private.door import OUR_KIND, SET_PASSWORD
from dbfixtures._engines.postgres.private.engine import PrivateEngine
from dbfixtures._engines.postgres.private.host import TEMPLATE
from dbfixtures._engines.postgres.private.server import version_in
from dbfixtures._engines.postgres.programs import version_of
from dbfixtures._engines.residence import Residence, explained
from dbfixtures._errors import DatabaseError

__tracebackhide__ = True

# A role's own password is data too. While the role has the server's, its own waits in a table of
# the database "postgres", from which the next start puts it back.
_GIVE_PASSWORDS_BACK = f"""
CREATE TABLE IF NOT EXISTS public.dbfixtures_passwords (role oid, password text);
UPDATE pg_authid SET rolpassword = password FROM public.dbfixtures_passwords
WHERE oid = role AND starts_with(rolpassword, '{OUR_KIND}');
DELETE FROM public.dbfixtures_passwords
"""
_PUT_PASSWORD_ASIDE = f"""
WITH own AS (
    SELECT oid, rolpassword FROM pg_authid
    WHERE rolname::text = %s AND NOT starts_with(rolpassword, '{OUR_KIND}')
), earlier AS (DELETE FROM public.dbfixtures_passwords WHERE role IN (SELECT oid FROM own))
INSERT INTO public.dbfixtures_passwords SELECT * FROM own
"""


class PersistentPostgres:
    def __init__(self, builder: PrivateEngine) -> None:
        self.builder = builder

    def admit(self, residence: Residence) -> None:
        if not residence.is_filled:
            return
        programs = self.builder.programs
        ours = int(re.findall(r"\d+", version_of(programs))[0])
        if not (theirs := version_in(residence.data)):
            raise DatabaseError(
                f"{residence.data / 'PG_VERSION'} is missing or cannot be read. Put it back, or "
                f"remove {residence.path} to start afresh."
            )
        if theirs != ours:
            raise DatabaseError(
                f"{residence.path} holds a database of PostgreSQL {theirs}, which version {ours} "
                f"in {programs} cannot open. Set DBFIXTURES_POSTGRES_BIN to the programs of "
                f"version {theirs}, or remove the folder to start afresh."
            )

    def copy_golden(self, order: Order, draft: Path) -> None:
        with self.builder.stored(order) as golden:
            copy_data(golden / "data", draft)

    def open(self, residence: Residence, refill: Refill) -> "_Clone":
        port, password = residence.record.get("port", 0), residence.record.get("password")
        programs, settings = self.builder.programs, self.builder.settings
        with explained(residence.path), contextlib.ExitStack() as on_failure:
            server = DurableServer(programs, settings, residence.data, port, password)
            on_failure.callback(server.close)
            residence.note_address(server.door.port, server.door.address.parameters["password"])
            clone = _Clone(server, residence, refill)
            clone.log_in(self.builder.login)
            on_failure.pop_all()
        return clone


class _Clone(PostgresHandle):
    persistent = True

    def __init__(self, server: DurableServer, residence: Residence, refill: Refill) -> None:
        super().__init__(server.door.address, TEMPLATE)
        self._postgres = server
        self._residence = residence
        self._refill = refill
        self._own_passwords: dict[str, str | None] = {}
        self._start()

    def _start(self) -> None:
        self._postgres.start()
        admin = self._postgres.admin
        # A golden allows none, and nor does a clone whose owner was killed during an outage.
        with contextlib.suppress(psycopg.errors.InvalidCatalogName):  # The user has dropped it.
            admin.allow_connections(self.name, True)
        admin.run(_GIVE_PASSWORDS_BACK)
        roles, self._own_passwords = self._own_passwords, {}
        for role in roles:
            self._address_of(role, None)

    def _admin(self) -> Admin:
        return self._postgres.reachable_admin(
            f"the server of {self._residence.path} has died. Close the clone, and open it again."
        )

    def _address_of(self, role: str, password: str | None) -> Address:
        door, admin = self._postgres.door, self._postgres.admin

        def store(role: str, verifier: str) -> None:
            admin.run(_PUT_PASSWORD_ASIDE, role)
            admin.run(SET_PASSWORD, verifier, role)

        password = door.password_for(admin, role, password, self._own_passwords, store)
        return self._server.as_role(role, password)

    def _reset(self) -> bool:
        def install(draft: Path) -> None:
            self._postgres.stop()
            try:
                self._residence.install(draft)
            finally:
                if self._residence.is_filled:
                    self._start()

        self._refill(install)
        return False

    def close(self) -> None:
        with self._lock:
            super().close()
            self._postgres.close()
