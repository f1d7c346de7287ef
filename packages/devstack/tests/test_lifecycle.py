import asyncio
import contextlib
import functools
import signal
import sqlite3
import threading

import anyio
import pytest

from devstack import Layer


def messages(group):
    return [f"{error} [{error.__notes__[-1]}]" for error in group.exceptions]


def test_a_layer_may_be_sync_or_async_and_return_or_yield(app, events):
    @app.layer
    def plain(config):
        return config + 1

    @app.layer
    async def coroutine(plain):
        return plain + 1

    @app.layer
    def generator(coroutine):
        yield coroutine + 1
        events.append("generator")

    @app.layer
    async def async_generator(generator):
        yield generator + 1
        events.append("async generator")

    with app.assemble(0) as stack:
        assert stack[async_generator] == 4
    assert events == ["async generator", "generator"]


def test_decorated_functions_classes_and_partials_are_layers_too(app, events):
    @app.layer
    @contextlib.contextmanager
    def managed():
        yield 1
        events.append("managed")

    @app.layer
    @contextlib.asynccontextmanager
    async def async_managed(managed):
        yield managed + 1
        events.append("async managed")

    class Mailer:
        def __init__(self, async_managed):
            self.value = async_managed

    async def add(mailer, amount):
        return mailer.value + amount

    app.add(Layer("mailer", Mailer))
    app.add(Layer("partial", functools.partial(add, amount=1)))
    app.add(Layer("lambda", lambda mailer: add(mailer, 2)))
    with app.assemble() as stack:
        assert (stack["partial"], stack["lambda"]) == (3, 4)
    assert events == ["async managed", "managed"]


def test_independent_async_layers_start_at_once(app):
    meeting = asyncio.Barrier(2)
    for name in "ab":
        app.add(Layer(name, meeting.wait, start_timeout=10))
    with app.assemble() as stack:
        assert {stack["a"], stack["b"]} == {0, 1}


def test_independent_blocking_layers_start_at_once(app):
    meeting = threading.Barrier(2, timeout=10)
    for name in "ab":
        app.add(Layer(name, lambda: meeting.wait()))
    with app.assemble() as stack:
        assert {stack["a"], stack["b"]} == {0, 1}


def test_a_sync_layer_closes_on_the_thread_that_opened_it(app, events):
    @app.layer
    def db():
        connection = sqlite3.connect(":memory:")
        yield
        connection.close()
        events.append("closed")

    with app.assemble():
        pass
    assert events == ["closed"]


def test_a_cancel_scope_is_left_by_the_task_that_entered_it(app, events):
    @app.layer
    async def client():
        async with anyio.create_task_group() as group:
            group.start_soon(anyio.sleep_forever)
            yield
            group.cancel_scope.cancel()
        events.append("closed")

    with app.assemble():
        pass
    assert events == ["closed"]


def test_closing_twice_closes_once(app, declare, events):
    declare("db")
    with app.assemble() as stack:
        stack.close()
        stack.close()
    assert events == ["open db", "close db"]


def test_a_stack_opens_once_and_says_when_it_is_not_open(app, declare):
    declare("db")
    stack = app.assemble()
    with pytest.raises(RuntimeError, match="has not started"):
        stack["db"]
    with stack:
        pass
    with pytest.raises(RuntimeError, match="is closed"):
        stack.call(asyncio.sleep, 0)
    with pytest.raises(RuntimeError, match="only once"), stack:
        pass


def test_an_error_in_the_body_is_not_thrown_into_layers(app, declare, events):
    declare("db")
    with pytest.raises(ZeroDivisionError), app.assemble():
        raise ZeroDivisionError
    assert events == ["open db", "close db"]


@pytest.fixture
def failing_to_close(app, declare):
    declare("disk")

    @app.layer
    def db(disk):
        yield
        raise OSError("db is stuck")

    @app.layer
    async def api(db):
        yield
        raise ValueError("api is stuck")

    return app


def test_closing_goes_on_after_errors_and_reports_them_all(failing_to_close, events):
    with pytest.raises(ExceptionGroup, match="api, db") as caught, failing_to_close.assemble():
        pass
    assert messages(caught.value) == [
        "api is stuck [devstack: while closing layer 'api']",
        "db is stuck [devstack: while closing layer 'db']",
    ]
    assert events[-1] == "close disk"


def test_errors_in_closing_do_not_hide_the_bodys_own(failing_to_close):
    with (
        pytest.raises(AssertionError, match=r"(?s)the test.*api is stuck.*db is stuck"),
        failing_to_close.assemble(),
    ):
        raise AssertionError("the test")


def test_an_async_layer_that_will_not_close_is_cancelled(app, declare, events):
    declare("disk")

    @app.layer(close_timeout=0.05)
    async def db(disk):
        yield
        await asyncio.Event().wait()

    with pytest.raises(ExceptionGroup) as caught, app.assemble():
        pass
    assert caught.group_contains(TimeoutError, match="'db' did not close within 0.05 s")
    assert events[-1] == "close disk"


def test_a_sync_layer_that_will_not_close_is_left_behind(app, declare, events):
    declare("disk")
    release = threading.Event()

    @app.layer(close_timeout=0.05)
    def db(disk):
        yield threading.current_thread()
        release.wait()

    with pytest.raises(ExceptionGroup) as caught, app.assemble() as stack:
        thread = stack[db]
    assert caught.group_contains(TimeoutError, match="'db' did not close")
    assert events[-1] == "close disk"
    assert thread.daemon
    release.set()
    thread.join()


@pytest.mark.parametrize("error", [OSError("no"), TimeoutError("no"), SystemExit("no")])
@pytest.mark.parametrize("sync", [True, False])
def test_a_failed_boot_raises_the_real_error_and_closes_what_had_started(
    app, declare, events, error, sync
):
    def fail():
        raise error

    async def fail_async():
        fail()

    declare("disk")
    app.add(Layer("db", fail if sync else fail_async, needs="disk"))
    declare("api", "db")
    with pytest.raises(type(error), match="while starting layer 'db'") as caught, app.assemble():
        pass
    assert caught.value is error
    assert events == ["open disk", "close disk"]


def test_a_failed_boot_cancels_an_async_layer_that_is_starting(app, declare, events):
    declare("disk")
    waiting = asyncio.Event()

    @app.layer
    async def slow(disk):
        try:
            waiting.set()
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    @app.layer
    async def bad():
        await waiting.wait()
        raise OSError

    with pytest.raises(OSError, match="'bad'"), app.assemble():
        pass
    assert events == ["open disk", "cancelled", "close disk"]


def test_a_failed_boot_waits_for_a_sync_layer_and_closes_it_before_its_needs(app, declare, events):
    declare("disk")
    began, aborted = threading.Event(), threading.Event()

    @app.layer
    def slow(disk):
        began.set()
        aborted.wait(10)
        yield
        events.append("close slow")

    @app.layer
    async def witness():
        try:
            await asyncio.Event().wait()
        finally:
            aborted.set()

    @app.layer
    def bad():
        began.wait(10)
        raise OSError

    with pytest.raises(OSError, match="'bad'"), app.assemble():
        pass
    assert events == ["open disk", "close slow", "close disk"]


def test_two_layers_that_fail_together_are_both_reported(app):
    async def fail():
        raise OSError

    app.add(Layer("a", fail))
    app.add(Layer("b", fail))
    with pytest.raises(OSError, match=r"(?s)layer 'a'.*also.*layer 'b'"), app.assemble():
        pass


def test_a_boot_that_times_out_names_the_layer(app, declare, events):
    declare("disk")
    app.add(Layer("db", asyncio.Event().wait, needs="disk", start_timeout=0.05))
    with pytest.raises(TimeoutError, match=r"'db' did not start within 0\.05 s"), app.assemble():
        pass
    assert events == ["open disk", "close disk"]


def test_a_sync_layer_that_starts_too_late_still_closes_itself(app, events, until):
    release, threads = threading.Event(), []

    @app.layer(start_timeout=0.05)
    def db():
        threads.append(threading.current_thread())
        release.wait()
        yield
        events.append("closed")

    with pytest.raises(TimeoutError, match="'db' did not start"), app.assemble():
        pass
    release.set()
    until(lambda: threads)[0].join()
    assert events == ["closed"]


def test_ctrl_c_during_boot_closes_what_had_started(app, declare, events):
    declare("disk")

    @app.layer
    async def db(disk):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        await asyncio.Event().wait()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), app.assemble():
            pass
    finally:
        signal.signal(signal.SIGINT, previous)
    assert events == ["open disk", "close disk"]


@pytest.mark.anyio
async def test_a_cancelled_boot_closes_what_had_started_even_under_anyio(app, events):
    scope = anyio.CancelScope()

    @app.layer
    async def disk():
        yield
        await asyncio.sleep(0.01)
        events.append("closed")

    @app.layer
    async def db(disk):
        scope.cancel()
        await asyncio.Event().wait()

    with scope:
        async with app.assemble():
            events.append("body")
    assert events == ["closed"]


def test_a_layer_that_yields_never_or_twice_is_an_error(app):
    @app.layer
    def never():
        yield from ()

    @app.layer
    async def twice():
        yield
        yield

    with pytest.raises(RuntimeError, match=r"(?s)didn't yield.*'never'"), app.assemble(only=never):
        pass
    with pytest.raises(ExceptionGroup, match="twice"), app.assemble(only=twice):
        pass


def test_two_open_stacks_share_nothing(app):
    app.add(Layer("items", list))
    with app.assemble() as first, app.assemble() as second:
        assert first["items"] is not second["items"]


def test_describe_shows_timings_and_absences(app, declare):
    declare("db")
    declare("api", "db")
    declare("mail")
    with app.assemble(skip="mail") as stack:
        db, api, mail = [line.split() for line in stack.describe().splitlines()]
    assert (db[0], db[2], api[2:], mail) == (
        "db",
        "ms",
        ["ms", "needs", "db"],
        ["mail", "absent:", "skipped"],
    )
