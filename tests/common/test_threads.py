"""The contract of threads for blocking calls."""

import asyncio
import contextvars
import threading

import pytest

from common.threads import Call, Threads


class FalsyError(Exception):
    def __bool__(self):
        return False


def test_a_call_has_its_callers_context_and_leaves_no_thread():
    variable = contextvars.ContextVar("variable")

    async def main():
        variable.set("mine")
        call = Call("name", lambda: (variable.get(), threading.current_thread().name))
        assert await call.result() == ("mine", "name")
        assert not call.thread.is_alive()

    asyncio.run(main())


@pytest.mark.parametrize("error", [TimeoutError("late"), SystemExit(3), FalsyError()])
def test_it_raises_the_very_exception(error):
    def fail():
        raise error

    async def main():
        with pytest.raises(type(error)) as caught:
            await Call("name", fail).result()
        assert caught.value is error

    asyncio.run(main())


def test_a_cancelled_call_runs_on_and_draining_names_it():
    threads, release = Threads("tool"), threading.Event()

    async def main():
        threads.start(lambda: None, "quick")
        slow = threads.start(release.wait, "slow")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow.result(), 0.01)
        assert "slow" in await threads.drain(0.01)
        release.set()
        assert await threads.drain(20) == []
        assert await slow.result() is True

    asyncio.run(main())


def test_stuck_calls_neither_fill_the_executor_nor_hold_up_the_exit(python):
    code = """
        import asyncio, threading
        from common.threads import Threads
        async def main():
            loop = asyncio.get_running_loop()
            loop.set_default_executor(Threads("executor"))
            for _ in range(100):
                loop.run_in_executor(None, threading.Event().wait)
            print(await asyncio.to_thread(sum, [1, 2]))
        asyncio.run(main())
        """
    assert python(code).communicate(timeout=20)[0] == "3\n"
