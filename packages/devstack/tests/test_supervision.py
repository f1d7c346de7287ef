import asyncio

import anyio
import pytest

from devstack import Health, Layer, http_server
from devstack._engine import owner


async def crash_when(trigger):
    await trigger.wait()
    raise OSError("the worker broke")


async def bare_task():
    trigger = asyncio.Event()
    task = asyncio.create_task(crash_when(trigger))
    yield trigger
    task.cancel()


async def awaited_at_close():
    trigger = asyncio.Event()
    task = asyncio.create_task(crash_when(trigger))
    yield trigger
    await task


async def asyncio_group():
    trigger = asyncio.Event()
    async with asyncio.TaskGroup() as group:
        group.create_task(crash_when(trigger))
        yield trigger


async def anyio_group():
    trigger = asyncio.Event()
    async with anyio.create_task_group() as group:
        group.start_soon(crash_when, trigger)
        yield trigger


async def pull(trigger):
    trigger.set()


@pytest.mark.parametrize("worker", [bare_task, awaited_at_close, asyncio_group, anyio_group])
def test_a_crashed_background_task_fails_readyz_and_then_the_stack(app, until, worker):
    app.add(Layer("worker", worker))
    app.add(http_server())
    stack = app.assemble().__enter__()
    assert stack.client().get("/readyz").status_code == 200

    stack.call(pull, stack["worker"])
    until(lambda: stack.health()["worker"].detail)
    answer = stack.client().get("/readyz")
    with pytest.raises(ExceptionGroup, match="worker") as caught:
        stack.close()

    assert answer.status_code == 503
    assert answer.json()["layers"]["worker"] == {
        "status": "crashed",
        "detail": "OSError: the worker broke",
    }
    assert len(caught.value.exceptions) == 1
    assert caught.group_contains(OSError, match="the worker broke")


def test_a_crash_that_check_has_raised_is_not_raised_again(app, until):
    app.add(Layer("worker", bare_task))
    with app.assemble() as stack:
        stack.check()
        stack.call(pull, stack["worker"])
        until(lambda: not stack.health()["worker"].ok)
        with pytest.raises(ExceptionGroup, match="worker"):
            stack.check()


def test_a_task_that_fails_before_the_yield_is_a_crash_unless_the_layer_handles_it(app):
    async def fail():
        raise OSError

    @app.layer
    async def careful():
        with pytest.raises(OSError):  # noqa: PT011
            await asyncio.wait_for(fail(), 10)

    @app.layer
    async def careless():
        await asyncio.wait([asyncio.create_task(fail())])

    with pytest.raises(ExceptionGroup, match=r"failed: careless$"), app.assemble():
        pass


def test_a_task_that_exits_the_interpreter_is_a_crash(app, until):
    async def leave():
        raise SystemExit

    @app.layer
    async def worker():
        return asyncio.create_task(leave())

    stack = app.assemble().__enter__()
    until(lambda: stack.health()["worker"].status == "crashed")
    with pytest.raises(BaseExceptionGroup, match="worker"):
        stack.close()


def test_a_forgotten_task_is_cancelled_before_the_layers_needs_close(app, declare, events):
    declare("db")

    async def work():
        try:
            await asyncio.Event().wait()
        finally:
            events.append("cancelled")

    @app.layer
    async def worker(db):
        return asyncio.create_task(work())

    with app.assemble():
        pass
    assert events == ["open db", "cancelled", "close db"]


@pytest.mark.anyio
async def test_the_callers_task_factory_keeps_working_and_is_put_back(app):
    made = []

    def factory(loop, coroutine, **options):
        made.append(coroutine.__name__)
        return asyncio.Task(coroutine, loop=loop, **options)

    app.add(Layer("worker", bare_task))
    loop = asyncio.get_running_loop()
    loop.set_task_factory(factory)
    async with app.assemble():
        await asyncio.create_task(asyncio.sleep(0))
    assert loop.get_task_factory() is factory
    assert {"crash_when", "sleep"} <= set(made)


def test_health_runs_each_layers_check(app, declare, monkeypatch):
    monkeypatch.setattr(owner, "HEALTH_TIMEOUT", 0.5)

    async def hang(value):
        await asyncio.Event().wait()

    declare("fine", health=lambda value: None)
    declare("false", health=lambda value: value != "false")
    declare("raises", health=lambda value: {}[value])
    declare("hangs", health=hang)
    declare("skipped")
    declare("overridden", health=lambda value: False)
    with app.assemble(skip="skipped", override={"overridden": 1}) as stack:
        assert stack.health() == {
            "fine": Health("ok"),
            "false": Health("unhealthy", "its health check failed"),
            "raises": Health("unhealthy", "KeyError: 'raises'"),
            "hangs": Health("unhealthy", "its health check did not answer within 0.5 s"),
            "skipped": Health("absent", "skipped"),
            "overridden": Health("ok"),
        }


def test_a_stopped_layer_closes_and_reopens_while_the_rest_runs_on(app, declare, events):
    declare("db")
    declare("api", "db")
    with app.assemble() as stack:
        events.clear()
        with stack.stopped("db"):
            assert events == ["close db"]
            assert stack.health()["db"].status == "stopped"
        assert stack.health()["db"].status == "ok"
    assert events == ["close db", "close api", "open db", "open api", "close api", "close db"]


def test_a_layer_can_say_how_it_is_stopped_and_keep_its_value(app, declare, events):
    def unplug(value):
        events.append(f"unplug {value}")
        yield
        events.append(f"plug {value}")

    declare("db", stopped=unplug)
    with app.assemble() as stack, pytest.raises(ZeroDivisionError), stack.stopped("db"):
        raise ZeroDivisionError
    assert events == ["open db", "unplug db", "plug db", "close db"]


def test_closing_during_an_outage_closes_each_layer_once(app, declare, events):
    declare("db")
    with app.assemble() as stack, stack.stopped("db"):
        stack.close()
    assert events == ["open db", "close db"]


def test_a_layer_that_cannot_come_back_raises_its_error(app):
    lives = ["one"]
    app.add(Layer("db", lambda: lives.pop()))
    with app.assemble() as stack:
        with pytest.raises(IndexError, match="layer 'db'"), stack.stopped("db"):
            pass
        assert not stack.health()["db"].ok


def test_only_a_running_layer_of_ours_can_be_stopped(app, declare):
    for name in ("db", "cache", "mail"):
        declare(name)
    with app.assemble(skip="cache", override={"mail": 1}) as stack:
        with pytest.raises(RuntimeError, match="absent: skipped"):
            stack.stopped("cache")
        with pytest.raises(RuntimeError, match="overridden"):
            stack.stopped("mail")
        with stack.stopped("db"), pytest.raises(RuntimeError, match="already stopped"):
            stack.stopped("db").__enter__()


def test_a_stack_borrows_what_another_built_in_the_same_way(app, declare, events):
    declare("disk")
    declare("db", "disk")
    declare("api", "db")
    with app.assemble(only="db") as lender:
        events.clear()
        with app.assemble(share=lender) as stack:
            assert stack["db"] == "db"
            assert stack._life._loop is lender._life._loop
        assert events == ["open api", "close api"]

        events.clear()
        with app.assemble(share=lender, override={"disk": "another"}):
            assert events == ["open db", "open api"]


def test_a_crash_under_gather_is_a_crash(app, until):
    @app.layer
    async def worker():
        trigger = asyncio.Event()
        work = asyncio.gather(crash_when(trigger), asyncio.Event().wait(), return_exceptions=True)
        yield trigger
        work.cancel()

    with app.assemble() as stack:
        stack.call(pull, stack["worker"])
        until(lambda: stack.health()["worker"].status == "crashed")
        with pytest.raises(ExceptionGroup, match="worker"):
            stack.check()


@pytest.mark.anyio
async def test_a_crash_in_the_last_turn_is_not_hidden_by_the_layers_cancel(app):
    app.add(Layer("worker", bare_task))
    stack = await app.assemble().__aenter__()
    stack["worker"].set()
    with pytest.raises(ExceptionGroup, match="worker"):
        await stack.aclose()


def test_an_error_that_the_layer_handles_in_closing_is_no_crash(app, events):
    @app.layer
    async def worker():
        trigger = asyncio.Event()
        task = asyncio.create_task(crash_when(trigger))
        yield
        trigger.set()
        events.extend(await asyncio.gather(task, return_exceptions=True))

    with app.assemble():
        pass
    assert [type(event) for event in events] == [OSError]


def test_an_outage_that_fails_to_begin_leaves_the_layer_running(app, declare):
    def unplug(value):
        yield {}[value]

    declare("db", stopped=unplug)
    with app.assemble() as stack:
        with pytest.raises(KeyError), stack.stopped("db"):
            pass
        assert stack.health()["db"].ok
