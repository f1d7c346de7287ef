"""Where a server is, and the URLs of its databases."""

import re
from collections.abc import Mapping
from typing import Any, TypeAlias
from urllib.parse import quote, urlencode

from dbfixtures._engines.table import kind
from dbfixtures._engines.target import locate
from dbfixtures._errors import DatabaseError
from dbfixtures._run import sockets

try:  # Every way into this package imports this module before any other that needs psycopg.
    import psycopg
    from psycopg.conninfo import conninfo_to_dict, make_conninfo
except ImportError as error:
    raise DatabaseError(
        "PostgreSQL needs psycopg 3, which the extra 'postgres' brings: "
        "pip install 'psycopg[binary]'"
    ) from error

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

# For our own sessions, whatever ALTER DATABASE or ALTER ROLE has set: values are written in one
# exact form, and nothing times out, hides rows or refuses to write.
_NEUTRAL = {
    "DateStyle": "ISO,YMD",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "bytea_output": "hex",
    "default_transaction_isolation": r"read\ committed",
    "default_transaction_read_only": "off",
    "extra_float_digits": "3",
    "idle_in_transaction_session_timeout": "0",
    "jit": "off",
    "lock_timeout": "0",
    "quote_all_identifiers": "off",
    "role": "none",
    "row_security": "off",
    "statement_timeout": "0",
}


def configured_url() -> str | None:
    return kind("postgres").shared_url


class Address:
    def __init__(self, parameters: Mapping[str, str]) -> None:
        self.parameters = dict(parameters)

    @classmethod
    def parse(cls, url: str) -> "Address":
        url = str(locate(url)) if re.match(r"\w+\+\w+://", url) else url  # SQLAlchemy's form.
        try:
            return cls({name: str(value) for name, value in conninfo_to_dict(url).items()})
        except psycopg.ProgrammingError:  # Its message may quote the password.
            raise DatabaseError(
                "that is not a PostgreSQL URL; the form is postgresql://user:password@host:port/name"
            ) from None

    def as_role(self, role: str, password: str | None) -> "Address":
        kept = {key: value for key, value in self.parameters.items() if key != "password"}
        return Address(kept | {"user": role} | ({} if password is None else {"password": password}))

    def connect(self, name: str | None = None, **settings: str) -> Connection:
        options = " ".join(f"-c {key}={value}" for key, value in (_NEUTRAL | settings).items())
        parameters: dict[str, Any] = {
            "connect_timeout": "10",
            **self.parameters,
            **({"dbname": name} if name else {}),
            "application_name": "dbfixtures",
            "client_encoding": "UTF8",
            "options": f"{self.parameters.get('options', '')} {options}",
        }
        conninfo = make_conninfo(**parameters)
        connection = psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)
        sockets.claim(connection.fileno())
        return connection

    def url(self, name: str) -> str:
        return _url("postgresql", {**self.parameters, "dbname": name})

    def sqlalchemy_url(self, name: str, driver: str) -> str:
        parameters = {**self.parameters, "dbname": name}
        if not driver.startswith("psycopg"):
            # These do not use libpq, and reject its parameters.
            essentials = ("user", "password", "host", "port", "dbname")
            parameters = {key: parameters[key] for key in essentials if key in parameters}
            if driver == "asyncpg" and "sslmode" in self.parameters:
                parameters["ssl"] = self.parameters["sslmode"]
            if driver == "pg8000" and parameters["host"].startswith("/"):
                parameters["unix_sock"] = (
                    f"{parameters.pop('host')}/.s.PGSQL.{parameters.pop('port')}"
                )
        return _url(f"postgresql+{driver}", parameters)


def _url(scheme: str, parameters: Mapping[str, str]) -> str:
    query = dict(parameters)
    login = quote(query.pop("user", ""), safe="")
    if "password" in query:
        login += ":" + quote(query.pop("password"), safe="")
    place = ""
    if not query.get("host", "/").startswith("/"):  # A socket's folder goes in the query.
        host = query.pop("host")
        place = (f"[{host}]" if ":" in host else host) + f":{query.pop('port', 5432)}"
    # Slashes stay as they are: Alembic's config would choke on the % of an escape.
    name, text = quote(query.pop("dbname")), urlencode(query, safe="/", quote_via=quote)
    return f"{scheme}://{login}@{place}/{name}" + (f"?{text}" if text else "")
