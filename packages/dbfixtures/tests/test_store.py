import contextlib
import sqlite3

import pytest

import dbfixtures


@pytest.fixture
def golden(sql):
    return dbfixtures.sqlite_golden(lambda path: sql(path, "CREATE TABLE notes (text)"))


def yielding(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        yield connection


@pytest.mark.parametrize(
    "opener", [sqlite3.connect, yielding, lambda path: contextlib.contextmanager(yielding)(path)]
)
def test_a_restart_keeps_what_was_committed_and_no_more(golden, opener):
    with golden.store(opener) as store:
        first = store.app
        first.executescript("INSERT INTO notes VALUES ('saved')")
        first.execute("INSERT INTO notes VALUES ('unsaved')")
        second = store.reopen()
        assert second.execute("SELECT * FROM notes").fetchall() == [("saved",)]
    for connection in (first, second):
        with pytest.raises(sqlite3.ProgrammingError, match="closed"):
            connection.execute("SELECT 1")


def test_a_store_offers_nothing_but_the_app(golden):
    with golden.store(sqlite3.connect) as store:
        assert [name for name in dir(store) if name[0] != "_"] == ["app", "close", "reopen"]
        store.close()
        with pytest.raises(RuntimeError, match="closed"):
            _ = store.app


def test_an_opener_whose_result_cannot_be_closed_is_refused(golden):
    async def opener(path):
        pass

    for each in (str, opener):
        with pytest.raises(TypeError, match="cannot be closed"), golden.store(each):
            pass


def test_an_app_that_can_be_entered_and_closed_is_entered_exited_and_closed(golden):
    events = []

    class App:
        def __enter__(self):
            events.append("enter")

        def __exit__(self, *error):
            events.append("exit")

        def close(self):
            events.append("close")

    with golden.store(lambda path: App()) as store:
        assert isinstance(store.reopen(), App)
    assert events == ["enter", "exit", "close"] * 2
