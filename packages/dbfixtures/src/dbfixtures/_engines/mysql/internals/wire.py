"""What PyMySQL has no public way to do: read the binary log, and show its socket."""

import struct
from collections.abc import Iterator
from typing import Any

from pymysql.constants.COMMAND import COM_BINLOG_DUMP

_STOP_AT_THE_END = 1
_NO_REPLICA = 0


def descriptor_of(connection: Any) -> int:
    return int(connection._sock.fileno())


def tls_context_of(connection: Any) -> Any:
    """Return what secures the connection, or None if nothing does."""
    return getattr(connection._sock, "context", None)


def logged_events(connection: Any, file: str, offset: int) -> Iterator[bytes]:
    """Yield the events from a position to the log's end. The connection is then of no more use."""
    request = struct.pack("<IHI", offset, _STOP_AT_THE_END, _NO_REPLICA) + file.encode()
    connection._execute_command(COM_BINLOG_DUMP, request)
    while not (packet := connection._read_packet()).is_eof_packet():
        yield packet.get_all_data()[1:]
