import asyncio
import contextlib
import socket
import sqlite3
import threading

import pytest
from redis import Redis

from devstack import ConfigError, Layer, process, resource


class Store:
    """As another tool's object is: a context manager with an outage and a reset."""

    persistent = False

    def __init__(self):
        self.events = []

    def __enter__(self):
        self.events.append("open")
        return self

    def __exit__(self, kind, *_):
        self.events.append(f"close {kind}")

    @contextlib.contextmanager
    def outage(self):
        self.events.append("away")
        yield
        self.events.append("back")

    def reset(self):
        self.events.append("reset")


class AsyncStore:
    async def __aenter__(self):
        self.events, self.loop = ["open"], asyncio.get_running_loop()
        return self

    async def __aexit__(self, kind, *_):
        self.events.append(f"close {kind}")

    @contextlib.asynccontextmanager
    async def outage(self):
        self.events.append("away")
        yield
        self.events.append("back")

    async def reset(self):
        assert asyncio.get_running_loop() is self.loop
        self.events.append("reset")


async def awaited_first():
    return AsyncStore()


@pytest.mark.parametrize("factory", [Store, AsyncStore, lambda: AsyncStore(), awaited_first])
def test_a_values_own_outage_and_reset_are_used(app, declare, events, factory):
    app.add(resource("store", factory))
    declare("api", "store", reconnects=True)
    with pytest.raises(ZeroDivisionError), app.assemble() as stack:  # noqa: PT012
        store = stack["store"]
        with stack.stopped("store"):
            assert stack.health()["store"].status == "stopped"
        stack.reset()
        assert stack["store"] is store
        raise ZeroDivisionError
    assert store.events == ["open", "away", "back", "reset", "close None"]
    assert events == ["open api", "close api"]


def test_a_factorys_parameters_name_layers_and_the_config(app):
    app.add(Layer("host", lambda: "example"))
    app.add(
        resource("url", lambda host, config, port=80: contextlib.nullcontext((host, config, port)))
    )
    with app.assemble("settings") as stack:
        assert stack["url"] == ("example", "settings", 80)
    assert "url" not in app.assemble(skip="host")


def test_a_blocking_context_is_made_entered_and_left_on_one_thread_off_the_loop(app):
    threads = []

    def connect():
        threads.append(threading.current_thread().name)
        return contextlib.closing(sqlite3.connect(":memory:"))  # It checks the thread at close.

    app.add(resource("db", connect))
    with app.assemble():
        assert threads == ["devstack-db"]


def test_a_value_without_an_outage_is_made_again(app):
    app.add(resource("thing", lambda: contextlib.nullcontext(object())))
    with app.assemble() as stack:
        first = stack["thing"]
        with stack.stopped("thing"):
            stack.check()
        stack.reset()
        assert stack["thing"] is not first


@pytest.mark.parametrize(("reset", "seen"), [(None, []), (lambda s: s.events.append(1), [1])])
def test_a_given_reset_takes_the_place_of_the_values_own(app, reset, seen):
    app.add(resource("store", Store, reset=reset))
    with app.assemble() as stack:
        stack.reset()
        assert stack["store"].events[1:] == seen


def test_a_context_that_has_been_made_already_is_refused():
    with pytest.raises(TypeError, match="Leave out the call"):
        resource("store", contextlib.contextmanager(lambda: (yield))())


def test_a_factory_that_returns_no_context_is_named(app):
    app.add(resource("store", lambda: 7))
    with pytest.raises(TypeError, match="'store' must return a context manager"), app.assemble():
        pass


@pytest.mark.parametrize("options", [{}, {"reset": Store.reset}])
def test_a_persistent_value_is_not_reset(app, options):
    app.add(resource("store", type("Kept", (Store,), {"persistent": True}), **options))
    with app.assemble() as stack:
        with pytest.raises(ConfigError, match="does not reset it"):
            stack.reset()
        assert stack["store"].events == ["open"]


@pytest.mark.parametrize("share", [[], ["db"]])
def test_a_fixture_refuses_a_persistent_value(pytester, share):
    pytester.makepyfile(
        f"""
        import contextlib, types, devstack
        app = devstack.Assembly()
        kept = types.SimpleNamespace(persistent=True)
        app.add(devstack.resource("db", lambda: contextlib.nullcontext(kept)))
        stack = app.fixture(share={share})
        def test(stack): pass
        """
    )
    result = pytester.runpytest("-pno:asyncio")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*layer 'db' keeps its data*a test must not use it*"])


def test_a_shared_redis_client_stays_in_its_own_database(app, program):
    argv = [program("redis-server"), "--bind", "127.0.0.1", "--port", "{port}", "--dir", "{dir}"]
    app.add(process("server", argv))
    app.add(resource("cache", lambda server: Redis(server.host, server.port, db=9)))
    with app.assemble() as stack:
        stack.reset()
        assert stack["cache"].client_info()["db"] == 9


def test_a_server_that_has_died_is_unhealthy(app):
    with socket.create_server(("127.0.0.1", 0)) as server:
        store = Store()
        store.host, store.port = server.getsockname()
        app.add(resource("db", lambda: store))
        with app.assemble() as stack:
            assert stack.health()["db"].ok
            server.close()
            assert "ConnectionRefusedError" in stack.health()["db"].detail
