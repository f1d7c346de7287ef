"""Giving a golden its `server_settings` on a server whose configuration is not ours."""

from collections.abc import Mapping

import psycopg

from dbfixtures._engines.postgres.admin import Admin
from dbfixtures._engines.reader import quoted
from dbfixtures._errors import DatabaseError

_FIXED = """
SELECT current_setting(name), setting FROM pg_settings
WHERE lower(name) = %s AND context NOT IN ('user', 'superuser')
"""
_TRUTHS = {"true": "on", "yes": "on", "1": "on", "false": "off", "no": "off", "0": "off"}


def for_the_database(admin: Admin, settings: Mapping[str, object]) -> dict[str, str]:
    """Return the settings that one database can have. Raise unless the server has the others."""
    own = {}
    for name, value in settings.items():
        if not (found := admin.run(_FIXED, name)):
            own[name] = str(value)
        elif not any(_satisfies(name, present, str(value)) for present in found[0]):
            raise _refusal(name, value, f"the server has {found[0][0]!r} for all its databases")
    return own


def _satisfies(name: str, present: str, wanted: str) -> bool:
    if name == "shared_preload_libraries":
        return _items(wanted) <= _items(present)
    return present.lower() in (wanted.lower(), _TRUTHS.get(wanted.lower()))


def _items(text: str) -> set[str]:
    return {item.strip(' "') for item in text.split(",")} - {""}


def apply(admin: Admin, database: str, settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        # FROM CURRENT, because SET TO would take a list such as a search_path for one name.
        # For the role too, since the role's own settings would overrule the database's.
        place, setting = f"DATABASE {quoted(database)}", f"SET {quoted(name)} FROM CURRENT"
        try:
            admin.run(
                f"SELECT set_config({admin.literal(name)}, {admin.literal(value)}, true); "
                f"ALTER {place} {setting}; ALTER ROLE SESSION_USER IN {place} {setting}"
            )
        except (psycopg.ProgrammingError, psycopg.DataError) as error:
            raise _refusal(name, value, str(error.diag.message_primary)) from None


def _refusal(name: str, value: object, reason: str) -> DatabaseError:
    return DatabaseError(
        f"the golden's server_settings ask for {name} = {value!r}, which the server in "
        f"DBFIXTURES_POSTGRES_URL cannot give it: {reason}. Configure that server so, or unset "
        "the variable to get a private server."
    )
