"""Where a server is, and the URLs of its databases."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

import pymysql

from dbfixtures._engines.interface import Place
from dbfixtures._engines.mysql.internals import wire
from dbfixtures._engines.table import kind
from dbfixtures._errors import DatabaseError
from dbfixtures._run import sockets

PROGRAM_NAME = "dbfixtures"
"""By this name, hooks in the driver know our own connections."""

_SSL_FILES = ("ca", "cert", "key")
_SSL_MODES = ("DISABLED", "PREFERRED", "REQUIRED", "VERIFY_CA", "VERIFY_IDENTITY")


def configured_url() -> str | None:
    return kind("mysql").shared_url


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    user: str
    password: str | None = field(repr=False)
    name: str = ""
    query: tuple[tuple[str, str], ...] = ()
    _tls: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """What the first connection has settled on. Making a TLS context takes 20 ms."""

    @classmethod
    def parse(cls, url: str) -> "Address":
        try:
            parts = urlsplit(url)
            if parts.scheme.partition("+")[0] not in ("mysql", "mariadb") or "#" in url:
                raise ValueError
            port = parts.port or 3306
        except ValueError:  # Its message may quote the password.
            raise DatabaseError(
                "that is not a MySQL URL; the form is mysql://user:password@host:port/name, with "
                "such characters as # and / in the password written as %23 and %2F"
            ) from None
        query = {key.replace("ssl-", "ssl_"): value for key, value in parse_qsl(parts.query)}
        host = parts.hostname or "localhost"
        # To the clients that are written in C, "localhost" means a socket, whatever the port.
        if host == "localhost" and query.get("ssl_mode", "").upper() != "VERIFY_IDENTITY":
            host = "127.0.0.1"
        password = None if parts.password is None else unquote(parts.password)
        user, name = unquote(parts.username or "root"), unquote(parts.path[1:])
        return cls(host, port, user, password, name, tuple(query.items()))

    def of(self, name: str) -> "Address":
        return replace(self, name=name)

    def as_role(self, user: str, password: str | None) -> "Address":
        return replace(self, user=user, password=password)

    def url(self, driver: str = "") -> str:
        login = quote(self.user, safe="")
        if self.password is not None:
            login += ":" + quote(self.password, safe="")
        host = f"[{self.host}]" if ":" in self.host else self.host
        # Slashes stay as they are: Alembic's config would choke on the % of an escape.
        options = self._options_for(driver)
        query = "?" * bool(options) + urlencode(options, safe="/", quote_via=quote)
        scheme = f"mysql+{driver}" if driver else "mysql"
        return f"{scheme}://{login}@{host}:{self.port}/{quote(self.name)}{query}"

    def _options_for(self, driver: str) -> dict[str, str]:
        """Of SQLAlchemy's drivers, only mysqlclient knows ssl_mode."""
        options, mode = dict(self.query), self._ssl_mode()
        if driver not in ("", "mysqldb"):
            options.pop("ssl_mode", None)
        if driver == "pymysql" and mode == "DISABLED":
            options["ssl_disabled"] = "true"
        elif driver == "pymysql" and mode != "PREFERRED":
            options["ssl_check_hostname"] = str(mode == "VERIFY_IDENTITY").lower()
        return options

    def place(self) -> Place:
        parts = {"name": self.name, "host": self.host, "port": str(self.port), "user": self.user}
        if self.password is not None:
            parts["password"] = self.password
        options: dict[str, Any] = {"ssl": files} if (files := self._ssl_files()) else {}
        options |= {name: v for name, v in self.query if name in ("unix_socket", "ssl_mode")}
        return Place(parts, options, lambda driver: self.url(driver or "pymysql"))

    def option(self, name: str) -> str | None:
        return dict(self.query).get(name)

    def _ssl_files(self) -> dict[str, str]:
        return {name: file for name in _SSL_FILES if (file := self.option(f"ssl_{name}"))}

    def _ssl_mode(self) -> str:
        """The modes, and what a CA without a mode means, are as in MySQL's own client."""
        mode = (
            self.option("ssl_mode") or ("VERIFY_CA" if self.option("ssl_ca") else "PREFERRED")
        ).upper()
        if mode not in _SSL_MODES:
            raise DatabaseError(f"ssl-mode is one of {', '.join(_SSL_MODES)}, not {mode!r}")
        return mode

    def _ssl_options(self) -> dict[str, Any]:
        files, mode = self._ssl_files(), self._ssl_mode()
        for name, file in files.items():
            if not Path(file).is_file():
                raise DatabaseError(f"the URL's ssl_{name} names {file}, which is not a file")
        if mode == "DISABLED" or self.option("unix_socket"):
            return {"ssl_disabled": True}
        if mode == "PREFERRED" and not files:
            return {}
        import ssl

        context = ssl.create_default_context(cafile=files.get("ca"))
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # A server's own certificates fail that.
        context.check_hostname = mode == "VERIFY_IDENTITY"
        context.verify_mode = ssl.CERT_REQUIRED if "VERIFY" in mode else ssl.CERT_NONE
        if "cert" in files:
            context.load_cert_chain(files["cert"], files.get("key"))
        return {"ssl": context}

    def connect(self, **options: Any) -> "pymysql.Connection[Any]":
        connection = pymysql.connect(
            host=self.host,
            port=self.port,
            user=self.user,
            password=(self.password or "").encode(),
            database=self.name or None,
            unix_socket=self.option("unix_socket"),
            charset="utf8mb4",
            autocommit=None,
            program_name=PROGRAM_NAME,
            **(self._tls or self._ssl_options()),
            **options,
        )
        context = wire.tls_context_of(connection)
        self._tls.update({"ssl_disabled": True} if context is None else {"ssl": context})
        sockets.claim(wire.descriptor_of(connection))
        return connection
