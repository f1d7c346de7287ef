"""Logging in to a server of our own as another user than root."""

from collections.abc import Callable

from dbfixtures._engines.mysql import accounts
from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.private.server import Server

_WAY_OUT = (
    "Grant it something on the builder's database, for the host 'localhost' or '%'. Give its own "
    "password every time, also as role_password, or never."
)


class Logins:
    def __init__(self, server: Server, note: Callable[[list[str]], None] = lambda _: None) -> None:
        """`note` is told the statements that would give every user its own password back."""
        self._server = server
        self._note = note
        self.lent: dict[str, list[str]] = {}
        """The users who have the server's password, with those statements."""

    def address_of(self, user: str, own: str | None, name: str) -> Address:
        server = self._server
        if own is None and user not in self.lent:
            self._lend(user)
        address = server.address.of(name).as_role(user, own or server.address.password)
        server.prime(address)
        accounts.check_login(address, _WAY_OUT)
        return address

    def _lend(self, user: str) -> None:
        server = self._server
        self.lent[user] = accounts.ways_back(server.session, user)
        self._note([statement for each in self.lent.values() for statement in each])
        accounts.set_password(server.session, user, str(server.address.password))

    def lend_again(self) -> None:
        """Call it when the server has started on other data."""
        users, self.lent = self.lent, {}
        for user in users:
            self._lend(user)
            self._server.prime(self._server.address.as_role(user, self._server.address.password))

    def give_back(self) -> None:
        while self.lent:
            for statement in self.lent.popitem()[1]:
                self._server.session.run(statement)
