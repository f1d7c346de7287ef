"""Making a draft like the test database that Django would have created on the project's server."""

import contextlib
from pathlib import Path
from typing import Any

from dbfixtures._engines.table import kind_at


def prepare(given: dict[str, Any], draft: Path | str) -> None:
    """`given` are an alias's settings. Its migrations may grant rights to the project's users."""
    if isinstance(draft, str):
        kind = kind_at(draft)
        (_on_mysql if kind.name == "mysql" else _on_postgres)(given, draft, kind.shared_url is None)


def _on_postgres(given: dict[str, Any], url: str, is_private: bool) -> None:
    import psycopg
    from psycopg.sql import SQL, Identifier

    assumed = given["OPTIONS"].get("assume_role")
    with psycopg.connect(url, autocommit=True) as connection:
        for role in {given["USER"], assumed} - {"", None} if is_private else ():
            with contextlib.suppress(psycopg.errors.DuplicateObject):
                connection.execute(SQL("CREATE ROLE {} LOGIN CREATEDB").format(Identifier(role)))
        if assumed:  # Django would have created the database as this role.
            names = Identifier(connection.info.dbname), Identifier(assumed)
            connection.execute(SQL("ALTER DATABASE {} OWNER TO {}").format(*names))


def _on_mysql(given: dict[str, Any], url: str, is_private: bool) -> None:
    from dbfixtures._engines.mysql.address import Address
    from dbfixtures._engines.mysql.session import Session, literal, quoted

    with contextlib.closing(Session(Address.parse(url))) as session:
        chosen = {"CHARACTER SET": given["TEST"]["CHARSET"], "COLLATE": given["TEST"]["COLLATION"]}
        if options := " ".join(f"{key} {literal(value)}" for key, value in chosen.items() if value):
            session.run(f"ALTER DATABASE {options}")
        if is_private and given["USER"] not in ("", "root"):
            session.run(f"CREATE USER IF NOT EXISTS {quoted(given['USER'])} ACCOUNT LOCK")
