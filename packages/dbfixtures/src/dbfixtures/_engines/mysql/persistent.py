"""A clone whose data stays in a folder of the user's, with a durable server of its own.

The server inherits a locked descriptor of the data folder. Whoever gets that lock knows that the
last server has gone. If the owner is killed, the server's warden still shuts it down cleanly.
"""

import contextlib
import json
import re
from pathlib import Path

import pymysql

from dbfixtures._engines.data_folders import copy_data, vacant
from dbfixtures._engines.interface import Order, Refill
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents.shaping import Shaper
from dbfixtures._engines.mysql.handle import MysqlHandle
from dbfixtures._engines.mysql.private.engine import PrivateEngine
from dbfixtures._engines.mysql.private.host import TEMPLATE, read_record
from dbfixtures._engines.mysql.private.logins import Logins
from dbfixtures._engines.mysql.private.server import Server
from dbfixtures._engines.mysql.programs import Programs
from dbfixtures._engines.residence import Residence, explained
from dbfixtures._errors import DatabaseError

__tracebackhide__ = True

_ABOUT = "about.json"
"""It lies beside the server's own folder, and names the database and the server's series."""


def _series(programs: Programs) -> str:
    """Another series would upgrade the data unasked, and there is no way back from that."""
    number = ".".join(re.findall(r"\d+", programs.version)[:2])
    return f"{'MariaDB' if programs.is_mariadb else 'MySQL'} {number}"


class PersistentMysql:
    def __init__(self, builder: PrivateEngine) -> None:
        self.builder = builder

    def admit(self, residence: Residence) -> None:
        if not residence.is_filled:
            return
        programs = self.builder.programs
        if (theirs := _about(residence)["series"]) != (ours := _series(programs)):
            raise DatabaseError(
                f"{residence.path} holds a database of {theirs}, and {programs.server} is {ours}. "
                f"Set DBFIXTURES_MYSQL_BIN to the programs of {theirs}, or remove the folder to "
                "start afresh."
            )

    def copy_golden(self, order: Order, draft: Path) -> None:
        with self.builder.stored(order) as golden:
            copy_data(golden, draft)
        about = {"name": read_record(draft)[0], "series": _series(self.builder.programs)}
        (draft / _ABOUT).write_text(json.dumps(about))

    def open(self, residence: Residence, refill: Refill) -> "_Clone":
        port, password = residence.record.get("port", 0), residence.record.get("password")
        with explained(residence.path), contextlib.ExitStack() as on_failure:
            with vacant(residence.data):  # A server whose owner was killed may still have the port.
                server = Server(self.builder.programs, self.builder.settings, port, password)
            on_failure.callback(server.close)
            residence.note_address(server.address.port, str(server.address.password))
            clone = _Clone(server, residence, refill)
            clone.log_in(self.builder.login)
            on_failure.pop_all()
        return clone


def _about(residence: Residence) -> dict[str, str]:
    try:
        about = json.loads((residence.data / _ABOUT).read_bytes())
        return {key: about[key] for key in ("name", "series")}
    except (OSError, ValueError, LookupError, TypeError):
        raise DatabaseError(
            f"{residence.data / _ABOUT} is missing or cannot be read. Put it back, or remove "
            f"{residence.path} to start afresh."
        ) from None


class _Clone(MysqlHandle):
    persistent = True

    def __init__(self, server: Server, residence: Residence, refill: Refill) -> None:
        super().__init__(server.address.of(_about(residence)["name"]), None)
        self._server = server
        self._residence = residence
        self._refill = refill
        # A user's own password is data too, so the next start gives it back.
        self._logins = Logins(server, lambda ways_back: residence.note(passwords=ways_back))
        self._start()

    def _start(self) -> None:
        residence, server = self._residence, self._server
        with vacant(residence.data) as lock:
            server.start_durably(residence.data / "data", lock)
        if TEMPLATE in server.session.values("SHOW DATABASES"):  # This is its first start.
            Shaper(server.session, *read_record(residence.data)).wake()
            server.session.run(f"DROP DATABASE {TEMPLATE}")
        for statement in residence.record.get("passwords", ()):
            with contextlib.suppress(pymysql.OperationalError):  # The user has been dropped.
                server.session.run(statement)
        residence.note(passwords=[])
        self._logins.lend_again()

    def _address_of(self, user: str, password: str | None) -> Address:
        return self._logins.address_of(user, password, self.name)

    def _shut(self) -> None:
        self._server.stop()

    def _reopen(self) -> None:
        self._start()

    def _reset(self) -> bool:
        def install(draft: Path) -> None:
            self._server.stop()
            try:
                self._residence.install(draft)
                self._residence.note(passwords=[])
            finally:
                if self._residence.is_filled:
                    self._start()

        self._refill(install)
        return False

    def close(self) -> None:
        with self._lock:
            super().close()
            self._server.close()
