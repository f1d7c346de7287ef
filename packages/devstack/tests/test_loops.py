import asyncio
import sys
import threading

import pytest
import trio

from devstack import Layer, http_server


async def current_loop():
    return asyncio.get_running_loop()


@pytest.fixture
def app(app):
    app.add(Layer("loop", current_loop))
    app.add(http_server())
    return app


def test_call_runs_on_the_stacks_loop_and_passes_arguments(app):
    async def add(a, *, b):
        return a + b

    with app.assemble(only="loop") as stack:
        assert stack.call(current_loop) is stack["loop"]
        assert stack.call(add, 1, b=2) == 3


@pytest.mark.parametrize("error", [ValueError(), TimeoutError(), SystemExit()])
def test_call_raises_the_very_error_and_the_loop_lives_on(app, error):
    async def fail():
        raise error

    with app.assemble(only="loop") as stack:
        with pytest.raises(type(error)) as caught:
            stack.call(fail)
        assert caught.value is error
        assert stack.call(current_loop) is stack["loop"]


def test_the_thread_in_which_asyncio_waited_for_a_child_ends_with_the_stack(app, lingering_waiters):
    async def run_a_child():
        child = await asyncio.create_subprocess_exec("cat", stdin=asyncio.subprocess.PIPE)
        waiters = lingering_waiters()
        child.stdin.close()
        await child.wait()
        return waiters

    with app.assemble(only="loop") as stack:
        waiters = stack.call(run_a_child)
    if not waiters and sys.version_info >= (3, 12):
        pytest.skip("this Python waits for a child without a thread")
    assert [each.is_alive() for each in waiters] == [False]


@pytest.mark.anyio
async def test_async_with_uses_the_callers_loop_and_leaves_it_as_it_was(app):
    loop = asyncio.get_running_loop()
    threads, tasks = set(threading.enumerate()), asyncio.all_tasks()
    async with app.assemble() as stack:
        assert stack["loop"] is loop
        assert set(threading.enumerate()) <= threads  # An earlier test's idle worker may end.
        client = stack.async_client()
        assert (await client.get("/healthz")).status_code == 200
    assert client.is_closed
    assert asyncio.all_tasks() == tasks
    assert loop.get_task_factory() is None


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("blocking", "advice"),
    [
        (lambda stack: stack.call(current_loop), "async_call"),
        (lambda stack: stack.client().get("/healthz"), "async_client"),
        (lambda stack: stack.health(), "async_health"),
        (lambda stack: stack.close(), "aclose"),
        (lambda stack: stack.stopped("loop").__enter__(), "async with"),
    ],
)
async def test_a_blocking_call_on_the_stacks_own_loop_raises(app, blocking, advice):
    async with app.assemble() as stack:
        with pytest.raises(RuntimeError, match=f"would block.*{advice}"):
            blocking(stack)


def test_a_blocking_call_from_the_loop_thread_raises(app):
    async def reenter(stack):
        stack.call(current_loop)

    with app.assemble() as stack, pytest.raises(RuntimeError, match="would block"):
        stack.call(reenter, stack)


def test_a_threaded_stack_serves_async_code_on_other_loops(app):
    async def use(stack):
        response = await stack.async_client().get("/healthz")
        async with stack.stopped("http"):
            health = await stack.async_health()
        return response.status_code, health["http"].status, await stack.async_call(current_loop)

    with app.assemble() as stack:
        assert asyncio.run(use(stack)) == (200, "stopped", stack["loop"])


@pytest.mark.threadleak(enabled=False)  # trio keeps idle workers for ten seconds.
def test_a_threaded_stack_serves_trio(app):
    async def use(stack):
        response = await stack.async_client().get("/healthz")
        return response.status_code, await stack.async_call(current_loop)

    with app.assemble() as stack:
        assert trio.run(use, stack) == (200, stack["loop"])
