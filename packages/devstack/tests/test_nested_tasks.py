"""The tasks that a layer's tasks start."""

import asyncio

import pytest

from devstack import Layer, http_server
from devstack._engine import lifecycle, offspring


@pytest.fixture(autouse=True)
def short_grace(monkeypatch):
    for module in (offspring, lifecycle):
        monkeypatch.setattr(module, "GRACE", 0.1)


async def fail():
    raise ConnectionError("the queue is gone")


@pytest.fixture
def worker(app):
    """A layer whose task starts each coroutine that it is given, and cancels it at close."""
    started = []

    @app.layer
    async def worker():
        async def dispatch():
            while True:
                started.append(asyncio.create_task(await queue.get()))
                queue.task_done()

        async def run(work):
            await queue.put(work)
            await queue.join()
            await asyncio.wait(started[-1:])

        queue = asyncio.Queue()
        dispatcher = asyncio.create_task(dispatch())
        yield run
        for task in (dispatcher, *started):
            task.cancel()


@pytest.mark.usefixtures("worker")
def test_an_error_that_nobody_takes_is_a_crash_even_if_closing_cancels_its_task(app):
    with pytest.raises(ExceptionGroup, match="worker") as caught, app.assemble() as stack:
        stack.call(stack["worker"], fail())
    assert [type(error) for error in caught.value.exceptions] == [ConnectionError]


@pytest.mark.usefixtures("worker")
def test_a_crash_at_any_depth_shows_in_health_and_is_raised_once(app):
    async def delegate():
        await asyncio.wait([asyncio.create_task(fail())])

    with app.assemble() as stack:
        stack.call(stack["worker"], delegate())
        assert stack.health()["worker"].detail == "ConnectionError: the queue is gone"
        with pytest.raises(ExceptionGroup, match="worker"):
            stack.check()


@pytest.mark.usefixtures("worker")
def test_an_error_that_its_starter_handles_is_no_crash(app):
    async def careful():
        with pytest.raises(ConnectionError):
            await asyncio.create_task(fail())
        await asyncio.gather(fail(), fail(), return_exceptions=True)
        with pytest.raises(ExceptionGroup):
            async with asyncio.TaskGroup() as group:
                group.create_task(fail())

    with app.assemble() as stack:
        stack.call(stack["worker"], careful())
        assert stack.health()["worker"].ok


@pytest.mark.anyio
@pytest.mark.usefixtures("worker")
async def test_what_is_left_running_ends_with_the_stack_and_the_callers_tasks_do_not(app):
    left = []

    async def forget():
        left.append(asyncio.create_task(asyncio.Event().wait()))

    async with app.assemble() as stack:
        await stack["worker"](forget())
        ours, failing = asyncio.create_task(asyncio.Event().wait()), asyncio.create_task(fail())
        await asyncio.wait([failing])
    assert (left[0].cancelled(), ours.cancel()) == (True, True)
    assert isinstance(failing.exception(), ConnectionError)


def test_an_error_that_a_request_loses_is_raised_but_leaves_the_server_ready(app):
    async def api(scope, receive, send):
        if scope["type"] == "http":
            await asyncio.wait([asyncio.create_task(fail())])
            await send({"type": "http.response.start", "status": 204})
            await send({"type": "http.response.body"})

    app.add(http_server({"/": api}))
    with app.assemble() as stack:
        assert stack.client().get("/").status_code == 204
        assert stack.client().get("/readyz").status_code == 200
        with pytest.raises(ExceptionGroup, match="http"):
            stack.check()


def test_a_borrowers_leftover_ends_with_it_unless_a_shared_value_holds_it(app):
    class Pool:
        def __init__(self):
            self.queue, self.tasks = asyncio.Queue(), []

    async def use(pool):
        pool.tasks.append(asyncio.create_task(asyncio.Event().wait()))
        return asyncio.create_task(pool.queue.get())

    app.add(Layer("pool", Pool))

    @app.layer
    async def consumer(pool):
        return await asyncio.create_task(use(pool))

    with app.assemble(only="pool") as lender:
        with app.assemble(share=lender) as stack:
            leftover = stack["consumer"]
        assert (leftover.cancelled(), lender["pool"].tasks[0].done()) == (True, False)
