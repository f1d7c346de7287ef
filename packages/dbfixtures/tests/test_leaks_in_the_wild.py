"""The leak check beside unittest, Django, mocks and other things that real suites use."""

import sys

import pytest

from dbfixtures._common.system import LINUX


@pytest.fixture
def run(pytester):
    def run(tests, *arguments):
        pytester.makeini(
            "[pytest]\ndbfixtures_leaks = true\ndbfixtures_leaks_wait = 0.05\n"
            "asyncio_default_fixture_loop_scope = function"
        )
        pytester.makepyfile(test_it=tests)
        quiet = ["-rN", "-p", "no:django", "-p", "no:hypothesispytest"]
        return pytester.runpytest_subprocess(*quiet, *arguments, timeout=60)

    return run


def test_what_a_class_or_module_releases_raises_no_alarm(run):
    result = run("""
        import logging, multiprocessing, unittest, pytest
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

        OF_MODULE, OF_HELPER = ThreadPoolExecutor(), ThreadPoolExecutor()

        def teardown_module(): OF_MODULE.shutdown()
        def shut_down(): OF_HELPER.shutdown()

        @pytest.fixture(scope="module")
        def app():
            yield
            shut_down()

        @pytest.fixture(scope="module")
        def processes():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                yield pool

        @pytest.fixture(scope="module")
        def log():
            logging.getLogger("app").addHandler(logging.FileHandler("log", delay=True))
            yield logging.getLogger("app")
            logging.getLogger("app").handlers.pop().close()

        def test_module(): OF_MODULE.submit(int).result()
        def test_helper(app): OF_HELPER.submit(int).result()
        def test_processes(processes): processes.submit(int).result()
        def test_log(log): log.error("opens the file")

        class TestClass(unittest.TestCase):
            @classmethod
            def setUpClass(cls): cls.pool = ThreadPoolExecutor()
            @classmethod
            def tearDownClass(cls): cls.pool.shutdown()
            def test_first(self): self.pool.submit(int).result()
            def test_last(self): pass
        """)
    result.assert_outcomes(passed=6)
    assert result.ret == 0


def test_an_async_unittest_is_blamed_for_its_leaks(run):
    result = run("""
        import asyncio, os, unittest

        class TestTask(unittest.IsolatedAsyncioTestCase):
            async def test_leak(self): asyncio.create_task(asyncio.Event().wait())
            async def test_clean(self): await asyncio.to_thread(int)

        class TestSetUp(unittest.IsolatedAsyncioTestCase):
            async def asyncSetUp(self): os.pipe()
            async def test_leak(self): pass
        """)
    result.assert_outcomes(passed=3, errors=2)
    result.stdout.fnmatch_lines(["test *TestTask::test_leak leaked:", "test *TestSetUp::* leaked:"])


def test_a_fixture_is_judged_for_each_of_its_parameters(run):
    result = run("""
        import socket, pytest
        OPEN = []

        @pytest.fixture(scope="module", params=["leaky", "clean", "last"])
        def server(request):
            if request.param == "leaky":
                OPEN.append(socket.socket())

        def test(server): pass
        """)
    result.assert_outcomes(passed=3, errors=1)
    result.stdout.fnmatch_lines(["*teardown of test?clean?*", "fixture 'server' * leaked:"])


def test_an_asyncio_child_is_blamed_on_its_test(run):
    result = run("""
        import asyncio, subprocess, pytest

        @pytest.mark.asyncio
        async def test_leak():
            global child
            child = await asyncio.create_subprocess_exec("cat", stdin=subprocess.PIPE)

        def test_last(): pass
        """)
    result.stdout.fnmatch_lines(["test *test_leak leaked:", "  process *: cat"])
    assert "event_loop_policy" not in result.stdout.str()


def test_a_leak_is_not_excused_by_xfail_or_a_skip_in_teardown(run):
    result = run("""
        import os, pytest

        @pytest.mark.xfail
        def test_xfail():
            os.pipe()
            assert False

        def test_skip(request):
            os.pipe()
            request.addfinalizer(pytest.skip)

        def test_clean(): pass
        """)
    result.assert_outcomes(passed=2, xfailed=1, skipped=1)
    result.stdout.fnmatch_lines(["test *test_xfail leaked:", "test *test_skip leaked:"])
    assert result.ret == pytest.ExitCode.TESTS_FAILED


def test_a_frozen_clock_does_not_make_the_wait_endless(run):
    result = run("""
        import asyncio, os, time, pytest
        time.monotonic = lambda: 0.0

        def test_pipe(): os.pipe()

        @pytest.mark.asyncio
        async def test_task(): asyncio.create_task(asyncio.Event().wait())
        """)
    result.assert_outcomes(passed=2, errors=2)


@pytest.mark.skipif(sys.platform == "linux" and not LINUX, reason="on Linux psutil calls these")
def test_mocks_of_the_system_are_neither_called_nor_believed(run):
    result = run("""
        import subprocess, pytest, dbfixtures
        from unittest import mock

        @pytest.mark.parametrize(
            "name", ["os.close", "os.fstat", "os.listdir", "os.waitid", "pathlib.Path.read_bytes"]
        )
        def test(name):
            with subprocess.Popen("cat", stdin=subprocess.PIPE):
                with mock.patch(name) as mocked, dbfixtures.no_leaks():
                    open(__file__).close()
            mocked.assert_not_called()
        """)
    result.assert_outcomes(passed=5)


def test_a_leak_is_reported_from_a_deleted_working_directory(run):
    result = run("""
        import os, sqlite3, pytest, dbfixtures

        def test(tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            tmp_path.rmdir()
            with pytest.raises(AssertionError, match="started at"), dbfixtures.no_leaks(wait=0):
                file = open(__file__)
                pytest.raises(OSError, open, "missing")
                pytest.raises(OSError, os.open, "missing", os.O_RDONLY)
                pytest.raises(sqlite3.OperationalError, sqlite3.connect, "app.db")
            file.close()
        """)
    result.assert_outcomes(passed=1)


def test_djangos_database_in_memory_is_no_leak(run):
    result = run("""
        from django.conf import settings
        from django.db import connection

        default = {"ENGINE": "django.db.backends.sqlite3", "NAME": "file:db?mode=memory"}
        settings.configure(DATABASES={"default": default})

        def test():
            connection.connect()
            connection.close()
        """)
    result.assert_outcomes(passed=1)
    assert result.ret == 0
