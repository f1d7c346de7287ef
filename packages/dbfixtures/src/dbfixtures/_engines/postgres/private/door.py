"""How applications reach a private server: by a loopback port, with a random password.

dbfixtures itself comes in by a socket in the server's private folder, and needs no password.
"""

import base64
import contextlib
import hashlib
import hmac
import os
import secrets
from collections.abc import Callable
from pathlib import Path

from dbfixtures._engines.postgres.address import Address
from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._errors import DatabaseError
from dbfixtures._run import sockets

_HOST = "127.0.0.1"
# Every client knows the method "password", and unlike SCRAM it costs the client no time.
_RULES = "".join(
    f"local {databases} all trust\nhost {databases} all {_HOST}/32 password\n"
    for databases in ("all", "replication")
)
OUR_KIND = "SCRAM-SHA-256$1:"
"""A random password needs no slow hash, so ours have one iteration in place of 4,096."""

# The golden may hold the password of the server that it was built on.
_SET_PASSWORDS = """
UPDATE pg_authid SET rolpassword = %s
WHERE oid = 10 OR rolcanlogin AND (rolpassword IS NULL OR starts_with(rolpassword, %s))
"""
_PASSWORD = "SELECT rolpassword FROM pg_authid WHERE rolname::text = $1"
SET_PASSWORD = "UPDATE pg_authid SET rolpassword = %s WHERE rolname::text = %s"
# What would lead libpq elsewhere, or have it ask for more than this server offers.
_OVERRULED = {
    "PGHOSTADDR": {"hostaddr": _HOST},
    "PGSERVICE": {"hostaddr": _HOST, "sslmode": "disable"},
    "PGSSLMODE": {"sslmode": "disable"},
    "PGGSSENCMODE": {"gssencmode": "disable"},
    "PGCHANNELBINDING": {"channel_binding": "disable"},
}


class Door:
    """It stays the same when its server starts again."""

    def __init__(self, folder: Path, port: int = 0, password: str | None = None) -> None:
        """It takes another port if this one is not free, and makes up a password if need be."""
        self.rules = folder / "pg_hba.conf"
        self._held = contextlib.ExitStack()
        self.port = self._held.enter_context(sockets.reserved_port(port))
        password = password or secrets.token_hex(16)
        self.verifier = _verifier(password)
        parameters = {"host": _HOST, "port": str(self.port), "user": "postgres"}
        for variable in _OVERRULED.keys() & os.environ.keys():
            parameters |= _OVERRULED[variable]
        self.address = Address(parameters | {"password": password})

    def prepare(self) -> dict[str, object]:
        """Write the rules for logging in, and return the settings for a server that starts now."""
        self.rules.write_text(_RULES)
        self.rules.chmod(0o644)  # The server may be another user.
        return {"listen_addresses": _HOST, "port": self.port, "hba_file": self.rules}

    def open(self, admin: Admin) -> None:
        """Give the password to the superuser, and to each role that has none."""
        admin.run(_SET_PASSWORDS, self.verifier, OUR_KIND)

    def password_for(
        self,
        admin: Admin,
        role: str,
        own: str | None,
        replaced: dict[str, str | None],
        store: Callable[[str, str], None],
    ) -> str:
        """Return a password with which the role can log in, and which is its `own` if it has that.

        Otherwise `store` gives the role the server's password, and `replaced` gets what it had.
        """
        if own is not None and replaced.get(role) is not None:
            raise DatabaseError(
                f"the role {role!r} has the server's password for as long as this clone lasts, "
                "because it was first asked for without its own. Give its password every time, "
                "also as role_password, or never."
            )
        for (stored,) in admin.ask(_PASSWORD, role):
            if stored != self.verifier:
                if own is not None and stored is not None:
                    return own
                replaced[role] = stored
                store(role, self.verifier)
        return self.address.parameters["password"]

    def close(self) -> None:
        self._held.close()


def _verifier(password: str) -> str:
    """Return a password as pg_authid stores it (RFC 5802 and 5803). It fits any role's name."""
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server = hmac.digest(salted, b"Server Key", "sha256")
    return OUR_KIND + "{}${}:{}".format(
        *(base64.b64encode(part).decode() for part in (salt, stored, server))
    )
