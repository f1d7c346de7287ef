"""Work that leaks, and work that only looks as if it might. The benchmark runs these too.

Each leak is started on the line that ends in `# here`, and `release` ends them all.
"""

import _thread
import asyncio
import contextlib
import inspect
import multiprocessing
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from dbfixtures._common.system import LINUX

SLEEPER = [sys.executable, "-S", "-c", "import signal; signal.pause()"]
_closers = []


def release():
    while _closers:
        _closers.pop()()


def thread(daemon=False):
    stop = threading.Event()
    started = threading.Thread(target=stop.wait, name="poller", daemon=daemon)
    started.start()  # here
    _closers.extend([started.join, stop.set])


def daemon_thread():
    thread(daemon=True)


def bare_thread():
    stop, ended = threading.Event(), threading.Event()

    def poll():
        stop.wait()
        ended.set()

    _thread.start_new_thread(poll, ())  # here
    _closers.extend([ended.wait, stop.set])


def idle_executor():
    pool = ThreadPoolExecutor()
    pool.submit(int).result()  # here
    _closers.append(pool.shutdown)


async def task():
    asyncio.create_task(asyncio.Event().wait())  # noqa: RUF006  # here


async def task_made_by_its_class():
    asyncio.Task(asyncio.Event().wait())  # here


def end_later(pid):
    """Have `release` end an orphan that a case started, but no later owner of its pid."""

    def end():
        with contextlib.suppress(psutil.NoSuchProcess):
            orphan.kill()
            deadline = time.monotonic() + 30
            while orphan.is_running() and orphan.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, f"process {pid} outlasted SIGKILL"
                os.sched_yield()

    orphan = psutil.Process(pid)
    _closers.append(end)
    return pid


def server_of_a_terminated_shell():
    script = "sleep 600 >/dev/null 2>&1 & echo $!; wait"
    with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE) as shell:  # here
        end_later(int(shell.stdout.readline()))
        shell.terminate()


def detached_daemon():
    script = f"setsid {'env -i' * LINUX} sleep 600 >/dev/null 2>&1 & echo $!"
    end_later(int(subprocess.check_output(["sh", "-c", script])))  # here


def child_process():
    child = subprocess.Popen(SLEEPER)  # here
    _closers.extend([child.wait, child.kill])


def multiprocessing_child():
    child = multiprocessing.get_context("spawn").Process(target=signal.pause)
    child.start()  # here
    _closers.extend([child.close, child.join, child.kill])


def file():
    _closers.append(open(__file__).close)  # noqa: PTH123, SIM115  # here


def nameless_file():
    _closers.append(tempfile.TemporaryFile().close)  # noqa: SIM115  # here


def pipe():
    ends = os.pipe()  # here
    _closers.extend(lambda end=end: os.close(end) for end in ends)


def listening_socket():
    _closers.append(socket.create_server(("127.0.0.1", 0)).close)  # here


def sqlite_file():
    folder = tempfile.TemporaryDirectory()
    connection = sqlite3.connect(f"{folder.name}/app.db")  # here
    connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (a)")
    _closers.extend([folder.cleanup, connection.close])


def sqlite_in_memory():
    _closers.append(sqlite3.connect(":memory:").close)  # here


LEAKS = {
    thread: "thread 'poller'",
    daemon_thread: "thread 'poller' (daemon)",
    bare_thread: "thread 'bare_thread.<locals>.poll'",
    idle_executor: "(an idle worker of a pool)",
    task: "task 'Event.wait'",
    task_made_by_its_class: "task 'Event.wait'",
    server_of_a_terminated_shell: "sleep 600",
    detached_daemon: "sleep 600",
    child_process: "signal.pause()",
    multiprocessing_child: "spawn_main",
    file: f"file {__file__}",
    nameless_file: "(deleted)",
    pipe: "file pipe:",
    listening_socket: "socket 127.0.0.1:",
    sqlite_file: "/app.db",
    sqlite_in_memory: "sqlite connection to :memory:",
}


def all_released():
    for leak in LEAKS:
        if not inspect.iscoroutinefunction(leak):
            leak()
    release()


def thread_ends_soon():
    threading.Timer(0.02, int).start()


def child_ends_soon():
    child = subprocess.Popen(SLEEPER)
    child.kill()
    _closers.append(child.wait)


def orphan_ends_soon():
    subprocess.run("sleep 0.02 &", shell=True)


def dropped_executor():
    ThreadPoolExecutor().submit(int).result()


async def to_thread():
    await asyncio.to_thread(int)


async def task_ends_soon():
    asyncio.create_task(asyncio.sleep(0.02))  # noqa: RUF006


async def cancelled_task():
    asyncio.create_task(asyncio.Event().wait()).cancel()


CLEAN = [
    *(all_released, thread_ends_soon, child_ends_soon, orphan_ends_soon, dropped_executor),
    *(to_thread, task_ends_soon, cancelled_task),
]
