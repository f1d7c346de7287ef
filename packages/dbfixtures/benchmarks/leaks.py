"""The same leaks, and the same innocent work, under three leak checkers."""

import re
import runpy
import shutil
import statistics
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

CASES = Path(__file__).parents[1] / "tests" / "programs" / "leak_cases.py"
CHECKERS = {"dbfixtures": "--dbfixtures-leaks", "threadleak": "--threadleak", "pyleak": "-qq"}

INI = """[pytest]
asyncio_mode = auto
asyncio_default_fixture_loop_scope = function
"""
CONFTEST = """
import sys, time, pytest
from leak_cases import release as pytest_unconfigure

def pytest_collection_modifyitems(config, items):
    # pyleak watches only asyncio's loop, so it is left out of trio's tests.
    if all(map(config.pluginmanager.has_plugin, ["pyleak", "asyncio"])):
        for item in items:
            item.add_marker(pytest.mark.no_leaks(blocking=False))

times = []

@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    began = time.perf_counter()
    yield
    times.append(time.perf_counter() - began)
    return True

def pytest_sessionfinish():
    print("times", *times, file=sys.stderr)
"""
TESTS = """
import inspect, pytest
from concurrent.futures import ThreadPoolExecutor
from leak_cases import CLEAN, LEAKS

async def do(work):
    await work() if inspect.iscoroutinefunction(work) else work()

@pytest.mark.parametrize("work", LEAKS)
async def test_body(work): await do(work)

@pytest.fixture(params=LEAKS)
async def leaky(request): await do(request.param)

async def test_fixture(leaky): pass

@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool

@pytest.fixture(scope="session")
def session_pool():
    with ThreadPoolExecutor() as pool:
        yield pool

@pytest.mark.parametrize("work", CLEAN)
async def test_clean(work): await do(work)

class TestPools:
    @pytest.mark.parametrize("_", ["pool_of_a_fixture"])
    def test_clean(self, _, pool): pool.submit(int).result()

class TestSessionPools:
    @pytest.mark.parametrize("_", ["pool_of_a_session_fixture"])
    def test_clean(self, _, session_pool): session_pool.submit(int).result()
"""
TRIO_TESTS = """
import pytest, trio

pytestmark = pytest.mark.anyio

@pytest.fixture
def anyio_backend(): return "trio"

def trio_task():
    trio.lowlevel.spawn_system_task(trio.sleep_forever)  # here

@pytest.mark.parametrize("work", [trio_task])
async def test_body(work): work()

@pytest.fixture(params=[trio_task])
async def leaky(request): request.param()

async def test_fixture(leaky): pass

@pytest.fixture
async def nursery():
    async with trio.open_nursery() as nursery:
        yield nursery
        nursery.cancel_scope.cancel()

@pytest.mark.parametrize("_", ["nursery_of_a_fixture"])
async def test_clean(_, nursery): nursery.start_soon(trio.sleep_forever)
"""
EMPTY = """
import pytest

@pytest.fixture
def value(): return 1

@pytest.mark.parametrize("_", range({count}))
def test(_, value): pass
"""


def pytest(folder, checker, *arguments):
    command = [sys.executable, "-m", "pytest", *arguments, "--junitxml=result.xml"]
    command += ["-p", "no:postgresql"]
    command += [CHECKERS[checker]] if checker else []
    command += [] if checker == "pyleak" else ["-p", "no:pyleak"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def alarms(folder, checker):
    """Map each test that raised an alarm to the alarm's text."""
    found = {}
    for arguments in ["test_cases.py"], ["test_trio.py", "-p", "no:asyncio"]:
        pytest(folder, checker, *arguments)
        tests = ElementTree.parse(folder / "result.xml").iter("testcase")
        found |= {test.get("name"): "".join(test.itertext()) for test in tests if len(test)}
    return found


def milliseconds_a_test(folder, checker, *arguments):
    (folder / "test_empty.py").write_text(EMPTY.format(count=20 if checker == "pyleak" else 1000))
    times = re.search("times (.*)", pytest(folder, checker, "test_empty.py", *arguments).stderr)[1]
    return statistics.median(map(float, times.split())) * 1000


def costs_of(folder, checkers, *arguments):
    """Each side's best run counts, since the host's load varies by more than the costs."""
    sides = [None, *checkers]
    rounds = [[milliseconds_a_test(folder, side, *arguments) for side in sides] for _ in range(7)]
    bare, *checked = map(min, zip(*rounds, strict=True))
    return [each - bare for each in checked]


def compare(folder):
    """Print the table for the docs, and return whether the targets are met."""
    folder.mkdir()
    shutil.copy(CASES, folder)
    for name, text in {"pytest.ini": INI, "conftest.py": CONFTEST, "test_cases.py": TESTS}.items():
        (folder / name).write_text(text)
    (folder / "test_trio.py").write_text(TRIO_TESTS)
    cases = runpy.run_path(str(CASES))
    broken = alarms(folder, None)
    assert not broken, f"these fail with no checker, so an alarm would prove nothing: {broken}"
    found = {checker: alarms(folder, checker) for checker in CHECKERS}

    def caught(checker, leak):
        places = [p for p in ("body", "fixture") if f"test_{p}[{leak}]" in found[checker]]
        line = "# here" in found[checker].get(f"test_body[{leak}]", "")
        return ", ".join(places + ["line"] * line) or "missed"

    rows = {
        f"Leak: {leak}": [caught(checker, leak) for checker in CHECKERS]
        for leak in [*(leak.__name__ for leak in cases["LEAKS"]), "trio_task"]
    }
    clean = [work.__name__ for work in cases["CLEAN"]]
    for work in [*clean, "pool_of_a_fixture", "pool_of_a_session_fixture", "nursery_of_a_fixture"]:
        rows[f"Clean: {work}"] = [
            "false alarm" if f"test_clean[{work}]" in found[checker] else "quiet"
            for checker in CHECKERS
        ]
    met = all(ours in ("body, fixture, line", "quiet") for ours, *_ in rows.values())

    costs = costs_of(folder, CHECKERS, "-p", "no:django")
    rows["Cost on a clean test"] = [f"{cost:.2f} ms" for cost in costs]

    print("| Case | dbfixtures | pytest-threadleak | pyleak |\n|---|---|---|---|")
    for title, cells in rows.items():
        print(f"| {title.replace('_', ' ')} | {' | '.join(cells)} |")
    print(f"Our cost beside pytest-django's fixtures: {costs_of(folder, ['dbfixtures'])[0]:.2f} ms")
    return met and costs[0] < 0.5
