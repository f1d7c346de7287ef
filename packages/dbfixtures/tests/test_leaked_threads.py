"""Threads that `Thread.start` did not start, and the exit after a thread has been reported."""

import _thread
import ctypes
import re
import subprocess
import sys
import textwrap
import threading

import pytest

from dbfixtures import no_leaks

pytestmark = pytest.mark.threadleak(enabled=False)  # It judges before `gate` has opened.


@pytest.fixture
def gate():
    """A lock on which one thread may wait until the test has ended."""
    (lock := threading.Lock()).acquire()
    yield lock
    lock.release()


class CallsSuper(threading.Thread):
    def start(self, *, twice=False):
        super().start()


class KeepsTheOriginal(threading.Thread):
    start = staticmethod(getattr(threading.Thread.start, "__wrapped__", threading.Thread.start))


class GoesToThread(threading.Thread):
    def start(self):
        _thread.start_new_thread(self.run, ())


WAYS = {
    "a built-in": lambda work: _thread.start_new_thread(work, ()),
    "a function": lambda work: _thread.start_new_thread(lambda: work(), ()),
    "super": lambda work: CallsSuper(target=work).start(twice=False),
    "the original": lambda work: (thread := KeepsTheOriginal(target=work)).start(thread),
    "_thread": lambda work: GoesToThread(target=work).start(),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_thread_is_one_leak_however_it_was_started(way, gate):
    with no_leaks(wait=30):
        WAYS[way](int)
    with pytest.raises(AssertionError) as error, no_leaks(wait=0.01):
        WAYS[way](gate.acquire)
    assert str(error.value).count("\n  thread ") == 1
    assert re.search(r"started at \S*test_leaked_threads.py", str(error.value))


@pytest.mark.parametrize("function", ["lambda: gate.acquire()", "gate.acquire"])
def test_a_starter_that_was_imported_before_the_check_began_is_seen(function):
    code = f"""if True:
        from _thread import allocate_lock, start_new_thread
        import dbfixtures
        (gate := allocate_lock()).acquire()
        with dbfixtures.no_leaks(wait=0):
            start_new_thread({function}, ())"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "the block leaked:\n  thread " in run.stderr


def test_a_thread_of_c_code_is_a_leak_while_it_runs_python_code(gate):
    running, libc, handle = threading.Event(), ctypes.CDLL(None), ctypes.c_ulong()

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
    def poll(_):
        running.set()
        gate.acquire()

    with pytest.raises(AssertionError, match=r"poll'\n +started by C code"), no_leaks(wait=0):  # noqa: PT012
        libc.pthread_create(ctypes.byref(handle), None, poll, None)
        running.wait()
    gate.release()
    libc.pthread_join(handle, None)


def test_a_second_start_is_refused_and_is_no_leak(gate):
    (thread := threading.Thread(target=gate.acquire)).start()
    with no_leaks(wait=0), pytest.raises(RuntimeError, match="only be started once"):
        thread.start()


LEAKS = """
import atexit, logging, multiprocessing, signal, sys, threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

forever, kept = threading.Event().wait, []
spawn = multiprocessing.get_context("spawn")

def thread(): threading.Thread(target=forever).start()
def timers(): threading.Timer(0.001, timers).start()
def executor(): kept.append(pool := ThreadPoolExecutor()), pool.submit(forever)
def processes(): kept.append(pool := ProcessPoolExecutor(1, spawn)), pool.submit(signal.pause)
def process(): spawn.Process(target=signal.pause).start()

def printer():
    def chatter():
        threading.main_thread().join()
        while True: print(end=" ")
    threading.Thread(target=chatter).start()

def logger():
    logging.basicConfig(format="")
    def chatter():
        threading.main_thread().join()
        while True: logging.error("")
    threading.Thread(target=chatter).start()
"""
KINDS = ["thread", "timers", "executor", "processes", "process", "printer", "logger"]


@pytest.mark.parametrize("leak", KINDS)
def test_a_script_exits_as_usual_after_a_report(leak):
    code = LEAKS + textwrap.dedent(f"""
        import dbfixtures

        def finish():
            threading.main_thread().join()
            threading.Event().wait(0.05)  # Work that an exit which did not wait would cut short.
            print("finished")

        atexit.register(print, "atexit")
        threading.Thread(target=finish).start()
        try:
            with dbfixtures.no_leaks(wait=0.02):
                {leak}()
        except AssertionError:
            print("reported")
        sys.exit(7)
        """)
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=30)
    assert (run.returncode, run.stderr.strip()) == (7, "")
    assert run.stdout.split() == ["reported", "finished", "atexit"]


def test_a_process_pool_does_not_close_its_pipe_while_the_exit_writes_to_it():
    code = LEAKS + textwrap.dedent("""
        import contextlib, dbfixtures

        with contextlib.suppress(AssertionError), dbfixtures.no_leaks(wait=0):
            future = (pool := ProcessPoolExecutor(1, spawn)).submit(signal.pause)
        [manager] = [t for t in threading.enumerate() if "ExecutorManager" in type(t).__name__]

        # The pool's thread lingers until the exit is about to write, and then has its turn.
        writing = threading.Event()
        future.add_done_callback(lambda _: writing.wait(0.3))

        def give_way(frame, event, _):
            if event == "call" and frame.f_code.co_name == "_send_bytes":
                writing.set()
                manager.join(0.3)

        sys.setprofile(give_way)
        """)
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=30)
    assert (run.returncode, run.stderr) == (0, "")


@pytest.mark.parametrize("workers", [0, 2])
def test_a_run_exits_as_usual_after_a_report(pytester, workers):
    pytester.makepyfile(
        leaks=LEAKS,
        test_it="""
        import atexit, pathlib, pytest, dbfixtures, leaks

        leaks.thread()

        @pytest.fixture(scope="session")
        def leaky(): leaks.executor()

        @pytest.mark.parametrize("leak", ["thread", "timers", "executor", "processes"])
        def test_leak(leak): getattr(leaks, leak)()

        def test_last(leaky):
            pathlib.Path("folder").write_text(str(dbfixtures.run_folder()))
            atexit.register(pathlib.Path("atexit").touch)
        """,
    )
    options = ["--dbfixtures-leaks", "-o", "dbfixtures_leaks_wait=0.02", "--cov=leaks"]
    result = pytester.runpytest_subprocess(
        *options, f"-n{workers}", "-pno:asyncio", "-pno:django", timeout=60
    )
    result.assert_outcomes(passed=5, errors=5)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert "cannot exit" not in result.stdout.str()
    result.stdout.fnmatch_lines(["leaks.py * *%"])
    result.stdout.fnmatch_lines(["the run leaked:"])
    assert (pytester.path / "atexit").exists()
    assert not (pytester.path / (pytester.path / "folder").read_text()).exists()
