"""The server's accounts, and what they are granted. An account is written as `user`@`host`."""

import contextlib
import re
from collections.abc import Collection, Iterable

import pymysql

from dbfixtures._engines.mysql.address import Address
from dbfixtures._engines.mysql.contents.catalog import unqualified
from dbfixtures._engines.mysql.session import Session, literal, message_of, quoted
from dbfixtures._errors import DatabaseError

_BUILT_IN = re.compile(r"`(root`@`localhost`|(mysql|mariadb)\.\w+`@|PUBLIC`$)")
_GRANT = re.compile(r"GRANT (.*) ON (.*) TO (`.*`|PUBLIC)( WITH GRANT OPTION)?", re.DOTALL)


def listed(session: Session, condition: str = "1") -> list[str]:
    """MariaDB's roles have no host. A user who may not see the accounts finds none."""
    try:
        found = session.run(f"SELECT user, host FROM mysql.user WHERE {condition}")
    except pymysql.OperationalError:
        if not session.is_alive():
            raise
        return []
    return sorted("@".join(map(quoted, each if each[1] else each[:1])) for each in found)


def grants(session: Session) -> dict[str, list[str]]:
    found = {}
    for account in listed(session):
        with contextlib.suppress(pymysql.OperationalError):  # A neighbour has just dropped it.
            found[account] = session.values(f"SHOW GRANTS FOR {account}")
    return found


def made(session: Session) -> dict[str, list[str]]:
    """Return the statements that make each account that a new server does not have."""
    return {
        account: [
            session.values(f"SHOW CREATE USER {account}")[0]
            if "@" in account
            else f"CREATE ROLE {account}",
            *granted,
        ]
        for account, granted in grants(session).items()
        if not _BUILT_IN.match(account)
    }


def make(session: Session, statements: Iterable[list[str]]) -> None:
    """An account may name a role that comes later, and a grant needs both to exist."""
    waiting = [statement for each in statements for statement in each]
    waiting.sort(key=lambda statement: (not statement.startswith("CREATE"), " ROLE `" in statement))
    for statement in waiting:
        session.run(statement)


def drop_made(session: Session) -> None:
    for account in listed(session):
        if not _BUILT_IN.match(account):
            session.run(f"DROP {'USER' if '@' in account else 'ROLE'} {account}")


def granted_on(session: Session, name: str) -> dict[str, str]:
    """Find the grants on one of our databases. Each is under its form for any database."""
    every = (grant for each in grants(session).values() for grant in each)
    return {short: grant for grant in every if (short := unqualified(grant, name)) != grant}


def grantee(grant: str) -> str | None:
    return parts[3] if (parts := _GRANT.fullmatch(grant)) else None


def grant_only(session: Session, name: str, wanted: Collection[str]) -> None:
    """A grant outlives its database, so call this with none before that is dropped."""
    present = granted_on(session, name)
    for short in present.keys() - wanted:
        if parts := _GRANT.fullmatch(present[short]):
            privileges, subject, account, may_grant = parts.groups()
            session.run(f"REVOKE {privileges} ON {subject} FROM {account}")
            if may_grant:
                session.run(f"REVOKE GRANT OPTION ON {subject} FROM {account}")
    if missing := [grant for grant in wanted if grant not in present]:
        session.use(name)
        for grant in missing:
            session.run(grant)


def set_password(session: Session, user: str, password: str) -> None:
    for account in listed(session, f"user = {literal(user)} AND host <> ''"):
        session.run(f"ALTER USER {account} IDENTIFIED BY {literal(password)}")


def ways_back(session: Session, user: str) -> list[str]:
    """Return the statements that give the user's accounts the passwords that they have now."""
    way_back = []
    for host, plugin, stored in session.run(
        "SELECT host, plugin, CAST(authentication_string AS BINARY) FROM mysql.user "
        f"WHERE user = {literal(user)} AND host <> ''"
    ):
        account = f"{quoted(user)}@{quoted(host)}"
        if session.is_mariadb:
            own = f"VIA {quoted(plugin)} USING {literal(stored.decode())}"
        else:
            own = f"WITH {quoted(plugin)}" + f" AS 0x{stored.hex()}" * bool(stored)
        way_back.append(f"ALTER USER {account} IDENTIFIED {own}")
    if not way_back:
        raise DatabaseError(
            f"there is no user {user!r}. Create it in the golden's builder or in a migration, with "
            "CREATE USER and GRANT."
        )
    return way_back


def check_login(address: Address, way_out: str) -> None:
    try:
        address.connect().close()
    except pymysql.OperationalError as error:
        raise DatabaseError(
            f"the user {address.user!r} cannot log in: {message_of(error)}. {way_out}"
        ) from None
