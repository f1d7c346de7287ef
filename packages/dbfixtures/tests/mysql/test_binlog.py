"""Reading the binary log, with rows of every type that real servers have written."""

import contextlib
import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dbfixtures
from dbfixtures._engines.mysql.contents import catalog
from dbfixtures._engines.mysql.contents.saves import Save
from dbfixtures._engines.mysql.contents.shaping import Shaper
from dbfixtures._engines.mysql.log import keys
from dbfixtures._engines.mysql.log.events import Decoder, Position, Rows
from dbfixtures._engines.mysql.log.images import UnreadableError
from dbfixtures._engines.mysql.log.witness import Witness
from dbfixtures._engines.mysql.private import empty

KEYS = {
    "tinyint": ["-128", "127"],
    "smallint unsigned": ["0", "65535"],
    "mediumint": ["-8388608", "77"],
    "int(5) unsigned zerofill": ["7", "4294967295"],
    "bigint": ["-9223372036854775808", "1"],
    "bigint unsigned": ["18446744073709551615", "0"],
    "char(3) CHARACTER SET latin1": ["'é'", "''", "'a b'"],
    "char(100) COLLATE utf8mb4_bin": ["'😀'", "repeat('é', 100)"],
    "varchar(20) CHARACTER SET utf16": ["'it''s \\\\'", "'x '"],
    "varchar(300)": ["repeat('ü', 300)", "'%s'"],
    "binary(4)": ["X'00ff0000'", "X'20202020'", "X'00000000'"],
    "varbinary(9)": ["X'ff00'", "X''"],
    "enum('b', '1', 'a')": ["'1'", "'a'"],
    "date": ["'1000-01-01'", "'9999-12-31'", "'0000-00-00'"],
    "datetime": ["'2024-02-29 23:59:59'", "'0000-00-00'"],
    "datetime(3)": ["'1999-12-31 01:02:03.004'", "'9999-12-31 23:59:59.990'"],
    "timestamp(6)": ["'1970-01-01 00:00:01.000001'", "'2038-01-19 03:14:07'"],
    "timestamp(1)": ["'2001-02-03 04:05:06.7'", "'0000-00-00'"],
}
OTHERS = {
    "decimal(65, 30)": [
        "-1.5",
        "99999999999999999999999999999999999.000000000000000000000000000001",
    ],
    "decimal(10, 1)": ["123456789.1"],
    "decimal(9, 9)": ["0.123456789"],
    "float": ["1.2345678", "-3e38"],
    "double": ["0.1", "1.7976931348623157e308"],
    "bit(1)": ["1"],
    "bit(17)": ["70000"],
    "bit(64)": ["18446744073709551615"],
    "year": ["2155", "0"],
    "time(5)": ["'-838:59:58.99999'"],
    "time": ["'12:00:00'"],
    "set('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i')": ["'a,i'", "''"],
    "tinyblob": ["X'00ff'"],
    "text": ["'\\n\\0\"'", "repeat('x', 300)"],
    "mediumtext CHARACTER SET latin1": ["repeat('é', 70000)"],
    "longblob": ["X''"],
    "json": ['\'{"a": [1, 2.5, null, "é"]}\''],
    "geometry": ["ST_GeomFromText('LINESTRING(0 0, 1 2)')"],
}
UUIDS = [
    "'123e4567-e89b-12d3-a456-426655440000'",
    "'9f1c2b3a-5d6e-4f70-8192-a3b4c5d6e7f8'",
    "'018f4e5a-7b3c-7d2e-9f10-000000000000'",
]


@pytest.fixture(scope="module", params=["mariadb", "mysql"])
def session(request, mysql_servers):
    if request.param == "mysql":
        yield mysql_servers.shared("mysql").session
    else:
        with empty.started(mysql_servers.programs("mariadb"), {}) as server:
            yield server.session


@contextlib.contextmanager
def database(session, name):
    session.run(f"CREATE DATABASE {name}")
    session.use(name)
    try:
        yield session.address.of(name).url()
    finally:
        session.run(f"DROP DATABASE {name}")


def kinds_for(session):
    if not session.is_mariadb:
        return KEYS, OTHERS
    more = {"inet6": ["'::1'"], "text COMPRESSED": ["repeat('z', 900)"]}
    return KEYS | {"uuid": UUIDS}, OTHERS | more | {"varchar(200) COMPRESSED": ["'short'"]}


def fill(session, chance, table, key_kinds):
    """The key's columns come last, so every other value must be stepped over rightly."""
    of_keys, others = kinds_for(session)
    every = of_keys | others
    kinds = [*chance.sample(sorted(every), 12), *key_kinds]
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(kinds))
    key = ", ".join(f"c{n}" for n in range(12, len(kinds)))
    session.run(f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({key}))")
    for named in itertools.product(*(of_keys[kind] for kind in key_kinds)):
        values = [chance.choice([*every[kind], "NULL"]) for kind in kinds[:12]]
        session.run(f"INSERT INTO {table} VALUES ({', '.join([*values, *named])})")


def test_the_log_names_each_row_by_a_key_that_finds_just_that_row(session):
    chance, of_keys = random.Random(1), list(kinds_for(session)[0])
    with database(session, "types"):
        witness = Witness(session, ["types"])
        for number, kind in enumerate(of_keys):
            fill(session, chance, f"t{number}", [kind, *chance.sample(of_keys, number % 2)])
            session.run(f"UPDATE t{number} SET c0 = NULL, c5 = NULL")
        found = catalog.read(session, "types")
        testimony = witness.read_log("types", found)
        assert (testimony.gap, testimony.has_misfits) == (None, False)
        for table in found.tables.values():
            by_the_server = session.values(f"SELECT {keys.selected(table)} FROM {table.name}")
            for named in (testimony.written[table.name].keys, by_the_server):
                matches = [
                    session.values(
                        f"SELECT {keys.selected(table)} FROM {table.name} "
                        f"WHERE {keys.among(table.key, [key])}"
                    )
                    for key in named
                ]
                assert sorted(matches) == [[key] for key in sorted(by_the_server)], table


def test_a_save_has_every_value_exactly(session, tmp_path):
    chance, (of_keys, others) = random.Random(2), kinds_for(session)

    def exactly(name):
        columns = [f"hex(CAST(c{n} AS BINARY)), c{n} <=> c{n}" for n in range(13)]
        return [
            (session.run(f"SELECT {', '.join(columns)} FROM {name}.t{n} ORDER BY c12"), checksum)
            for n in range(len(others))
            for (_, checksum) in session.run(f"CHECKSUM TABLE {name}.t{n}")[: session.is_mariadb]
            or [(None, None)]
        ]

    with database(session, "original") as original, database(session, "copy") as copy:
        session.use("original")
        for number in range(len(others)):
            fill(session, chance, f"t{number}", [list(of_keys)[number % len(of_keys)]])
        Save.take(tmp_path, session, "original", catalog.read(session, "original"), {})
        Shaper(session, "copy", Save.read(tmp_path)).create()
        assert exactly("copy") == exactly("original")
        assert dbfixtures.digest(copy) == dbfixtures.digest(original)


@pytest.fixture(scope="module")
def events(session):
    with database(session, "damaged"):
        witness = Witness(session, ["damaged"])
        fill(session, random.Random(3), "t", ["bigint", "varchar(300)"])
        session.run("UPDATE t SET c0 = NULL")
        return [event for event in witness._events() if len(event) < 2000]


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.data())
def test_a_damaged_event_is_read_or_refused_and_nothing_else(events, data):
    damaged = list(events)
    event = damaged[at := data.draw(st.integers(0, len(events) - 1))]
    start = data.draw(st.integers(0, len(event)))
    damaged[at] = event[:start] + data.draw(st.binary(max_size=3)) + event[start + 2 :]
    decoder, read = Decoder(Position("", 0), has_checksums=True), []
    try:
        for each in map(decoder.decode, damaged):
            read += list(each.images) if isinstance(each, Rows) else []
    except UnreadableError:
        return
    assert all(isinstance(value, bytes | None) for image in read for value in image.values())
