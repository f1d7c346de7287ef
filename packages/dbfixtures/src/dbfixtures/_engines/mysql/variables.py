"""The server's global variables, which a test can set."""

from dbfixtures._engines.mysql.session import Session


def _source(session: Session) -> str:
    """Those about transaction ids move with each commit."""
    schema = "information_schema" if session.is_mariadb else "performance_schema"
    return f"FROM {schema}.global_variables WHERE variable_name NOT LIKE 'gtid%'"


class Variables:
    """It remembers them as they are now."""

    def __init__(self, session: Session) -> None:
        self._sum = self._checksum(session)
        self.values = self._read(session)

    @staticmethod
    def _checksum(session: Session) -> object:
        """This takes a quarter of the time that reading them does."""
        total = "sum(crc32(concat_ws('=', variable_name, variable_value)))"
        return session.run(f"SELECT {total} {_source(session)}")

    @staticmethod
    def _read(session: Session) -> dict[str, str]:
        return dict(session.run(f"SELECT lower(variable_name), variable_value {_source(session)}"))

    def changed(self, session: Session) -> list[str]:
        if self._checksum(session) == self._sum:
            return []
        return sorted({name for name, _ in self.values.items() ^ self._read(session).items()})
