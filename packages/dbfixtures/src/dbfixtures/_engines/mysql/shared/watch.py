"""What a shared server holds outside our databases. We never change that, even to undo a change."""

from collections.abc import Collection

from dbfixtures._engines.handle import warn_of_change
from dbfixtures._engines.mysql import accounts
from dbfixtures._engines.mysql.session import Session, quoted
from dbfixtures._engines.mysql.variables import Variables
from dbfixtures._errors import DatabaseError

_ADVICE = "Tests that change the server are best run on a private one, without that variable."


class Watch:
    def __init__(self, session: Session) -> None:
        self.variables = Variables(session)
        self._things = _things(session)
        self.users = {session.address.user}
        """Those as whom the tests log in."""
        self._has_refused = False
        """Whether the last look at the accounts has raised. The next must then look again."""

    def accept_accounts(self, session: Session) -> None:
        """Call it after a builder, which may create users."""
        databases = {name: () for name in self._things if name.startswith("the database")}
        found = _things(session).items()
        self._things = {name: each for name, each in found if name.startswith("the account")}
        self._things |= databases

    def check(self, session: Session, *, in_full: bool) -> None:
        """Raise if the server has changed in a way that affects the tests. Warn of other ways."""
        if names := self.variables.changed(session):
            was = self.variables.values.get(names[0])
            raise _refusal(f"the global variable {names[0]} has changed from {was!r}")
        if not (in_full or self._has_refused):
            return
        now, self._has_refused = _things(session), False
        for name in sorted({name for name, _ in now.items() ^ self._things.items()}):
            if name in self._things and _is_of(name, self.users):
                self._has_refused = True
                raise _refusal(f"what {name} may do has changed")
            verb = "changed" if name in self._things else "created"
            self._things.pop(name, None)
            if name in now:
                self._things[name] = now[name]
            what = f"{name} was {verb if name in now else 'dropped'}"
            warn_of_change("DBFIXTURES_MYSQL_URL", what, _ADVICE)


def _is_of(name: str, users: Collection[str]) -> bool:
    return name.startswith(tuple(f"the account {quoted(user)}@" for user in users))


def _refusal(change: str) -> DatabaseError:
    return DatabaseError(
        f"on the server in DBFIXTURES_MYSQL_URL, {change} since this run began. dbfixtures changes "
        f"only its own databases there, so put that back. {_ADVICE}"
    )


def _things(session: Session) -> dict[str, tuple[str, ...]]:
    names = (
        name for name in session.values("SHOW DATABASES") if not name.startswith("dbfixtures_")
    )
    found: dict[str, tuple[str, ...]] = {f"the database {quoted(name)}": () for name in names}
    for account, grants in accounts.grants(session).items():
        others = (each for each in grants if "`dbfixtures_c_" not in each.replace("\\", ""))
        found[f"the account {account}"] = tuple(others)
    return found
