"""Closing when the caller, the loop or the layer itself gets in the way."""

import asyncio
import dataclasses
import signal
import subprocess
import threading

import pytest

from devstack import Layer


def test_ctrl_c_during_close_keeps_the_order_and_the_errors(app, declare, events):
    interrupted = threading.Event()

    def interrupt(*_):
        interrupted.set()
        raise KeyboardInterrupt

    declare("db")

    @app.layer
    def repository(db):
        yield
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        interrupted.wait(10)
        events.append("close repository")
        raise OSError("stuck")

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt, match="OSError: stuck"), app.assemble():
            pass
    finally:
        signal.signal(signal.SIGINT, previous)
    assert events == ["open db", "close repository", "close db"]


def test_a_closing_cut_short_by_cancellation_is_reported(app):
    @app.layer
    async def worker():
        task = asyncio.create_task(asyncio.Event().wait())
        yield
        task.cancel()
        await task

    with pytest.raises(ExceptionGroup) as caught, app.assemble():
        pass
    assert caught.group_contains(RuntimeError, match="await a cancelled task")


def test_a_blocked_loop_is_shown_and_does_not_hang_the_close(app):
    release = threading.Event()

    @app.layer(close_timeout=0.1)
    async def deadlocked():
        yield threading.current_thread()
        release.wait()

    with pytest.raises(TimeoutError, match=r"(?s)blocked.*in deadlocked"), app.assemble() as stack:
        thread = stack[deadlocked]
    release.set()
    thread.join()


def test_an_error_that_takes_no_notes_still_fails_the_boot(app):
    @dataclasses.dataclass(frozen=True)
    class FrozenError(Exception):
        pass

    async def fail():
        raise FrozenError

    app.add(Layer("db", fail))
    with pytest.raises(FrozenError), app.assemble():
        pass


def test_a_stuck_executor_call_does_not_keep_python_from_exiting(python):
    code = """
        import asyncio, threading, devstack
        app = devstack.Assembly()
        forever = lambda: asyncio.to_thread(threading.Event().wait)
        app.add(devstack.Layer("db", forever, start_timeout=0.1))
        app.assemble().__enter__()
        """
    run = subprocess.run(python(code), capture_output=True, text=True, timeout=60)
    assert "TimeoutError: layer 'db'" in run.stderr
