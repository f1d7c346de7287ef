"""The warden's contract. Each test runs in the portable way, and on Linux with its extras too."""

import contextlib
import errno
import os
import random
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest

from common import system
from common.locks import locked
from common.warden.child import LEAVE, Child, Job, detach, tethered
from common.warden.messages import decode, encode

FAMILY = [sys.executable, str(Path(__file__).parent / "programs" / "family.py")]


@pytest.fixture(autouse=True, params=["portable", "linux"])
def way(request, monkeypatch):
    if request.param == "linux" and sys.platform != "linux":
        pytest.skip("this is not Linux")
    monkeypatch.setattr(system, "LINUX", request.param == "linux")
    monkeypatch.setenv("TEST_TOOLS_PORTABLE", "" if system.LINUX else "1")


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log").touch()
    return tmp_path / "log"


@pytest.fixture
def start(log):
    with contextlib.ExitStack() as started:

        def start(argv, **options):
            child = Child(Job(argv, options.pop("env", os.environ), **options), log)
            started.callback(child.close)
            assert child.wait_until(lambda: child.has_answered, 20)
            return child

        yield start


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def family_in(log):
    lines = log.read_text().splitlines()
    return [int(line.split()[1]) for line in lines] if len(lines) == 4 else []


def script(code):
    return [sys.executable, "-uc", code]


def test_a_program_gets_its_arguments_environment_and_folder_unchanged(start, log, tmp_path):
    class Word(str):
        pass

    odd = "é $HOME\n\udcff"
    code = "import os, sys; print(ascii([sys.argv[1], os.environ['ODD'], os.getcwd()]))"
    child = start([*script(code), Word(odd)], env={"ODD": odd, "BIG": "x" * 100_000}, cwd=tmp_path)
    assert child.wait_until(lambda: child.is_over, 20)
    assert log.read_text() == ascii([odd, odd, str(tmp_path.resolve())]) + "\n"
    assert (child.returncode, child.died, child.killed) == (0, True, False)


@pytest.mark.parametrize(("code", "status"), [("exit 3", 3), ("kill -9 $$", -9)])
def test_its_ending_is_told(start, code, status):
    child = start(["sh", "-c", code])
    assert child.wait_until(lambda: child.died, 20)
    assert child.returncode == status


@pytest.mark.parametrize(
    ("argv", "number"),
    [(["no-such-program"], errno.ENOENT), ([__file__], errno.EACCES), (["sh", "\0"], errno.EINVAL)],
)
def test_a_program_that_cannot_run_says_why(start, log, argv, number):
    child = start(argv)
    assert (child.errno, child.returncode, child.pid) == (number, 127, 0)
    assert log.read_text() == f"cannot run {argv[0]}: {os.strerror(number)}\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_is_asked_to_stop_first_even_if_it_is_suspended(start, log, until, number):
    code = f"""if 1:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [{number}])
        print("up")
        signal.sigwait([{number}])
        print("saved")"""
    child = start(script(code), stop_signal=number, grace=60)
    until(log.read_text)
    os.kill(child.pid, signal.SIGSTOP)
    child.close()
    assert log.read_text() == "up\nsaved\n"
    assert (child.returncode, child.died, child.killed) == (0, False, False)


def test_a_signal_reaches_the_program_alone(start):
    child = start(["sleep", "1000"])
    child.tell("signal", int(signal.SIGUSR1))
    assert child.wait_until(lambda: child.died, 20)
    assert child.returncode == -signal.SIGUSR1


def test_stubborn_and_daemonised_descendants_end_at_close(start, log, until):
    child = start(FAMILY, grace=0.2)
    pids = until(lambda: family_in(log))
    child.close()
    assert not any(map(alive, [*pids, child.warden_pid]))
    assert child.killed


def test_an_owner_that_does_not_wait_leaves_nothing_either(start, log, until):
    threads = threading.active_count()
    child = start(FAMILY, grace=0.2)
    pids = until(lambda: family_in(log))
    child.close(wait=False)
    until(lambda: not psutil.pid_exists(child.warden_pid) and threading.active_count() == threads)
    assert not any(map(alive, pids))


def test_they_end_when_the_program_dies(start, log, until):
    child = start(FAMILY, grace=0.2)
    pids = until(lambda: family_in(log))
    os.kill(child.pid, signal.SIGKILL)
    assert child.wait_until(lambda: child.is_over, 20)
    assert not any(map(alive, pids))


def test_a_descendant_with_its_own_session_and_environment_is_asked_to_stop(start, log, until):
    code = """if 1:
        import subprocess
        stray = subprocess.Popen(["/bin/sleep", "1000"], env={}, start_new_session=True)
        print(stray.pid)
        stray.wait()"""
    child = start(script(code), grace=60)
    stray = int(until(lambda: log.read_text().endswith("\n") and log.read_text()))
    child.close()
    assert not alive(stray)
    assert not child.killed


def test_a_neighbours_family_is_left_alone(start, log, until):
    neighbour = start(FAMILY, grace=0)
    pids = until(lambda: family_in(log))
    start(["sleep", "1000"], grace=0).close()
    assert all(map(alive, pids))
    assert not neighbour.wait_until(lambda: neighbour.died, 0)


@pytest.mark.parametrize("forks", [False, True])
def test_nothing_outlives_an_owner_that_is_killed(python, log, until, tmp_path, forks):
    (folder := tmp_path / "folder" / "read-only").mkdir(0o500, parents=True)
    code = f"""
        import os, pathlib, sys
        from common.warden.child import Child, Job
        job = Job({FAMILY!r}, os.environ, None, 1000, 0.1, remove_if_abandoned=sys.argv[2:])
        child = Child(job, pathlib.Path(sys.argv[1]))
        if {forks} and os.fork() == 0:
            os.read(0, 1)  # Holds all of the owner's descriptors until the test is over.
            os._exit(0)
        print(child.warden_pid, flush=True)
        sys.stdin.read()
        """
    owner = python(code, log, folder.parent)
    pids = [int(owner.stdout.readline()), *until(lambda: family_in(log))]
    owner.kill()
    until(lambda: not any(map(alive, pids)))
    assert not folder.parent.exists()


def test_an_owner_that_lives_keeps_what_is_removed_only_if_it_dies(start, tmp_path):
    for name in ("always", "abandoned"):
        (tmp_path / name).touch()
    paths = {"remove": [tmp_path / "always"], "remove_if_abandoned": [tmp_path / "abandoned"]}
    start(["sleep", "1000"], **paths).close()
    assert {path.name for path in tmp_path.iterdir()} == {"log", "abandoned"}


def test_the_group_goes_even_if_the_warden_is_killed(start, log, until):
    child = start(["sh", "-c", "sleep 1000 & echo $!; wait"])
    pids = [child.pid, int(until(log.read_text))]
    os.kill(child.warden_pid, signal.SIGKILL)
    assert child.wait_until(lambda: child.is_over, 20)
    until(lambda: not any(map(alive, pids)))
    assert (child.returncode, child.died) == (-signal.SIGKILL, True)


def test_a_signal_to_the_warden_stops_the_family(start):
    child = start(["sleep", "1000"])
    os.kill(child.warden_pid, signal.SIGTERM)
    assert child.wait_until(lambda: child.is_lost, 20)
    assert not alive(child.pid)


def test_its_input_ends_at_once_unless_it_is_to_stay_open(start):
    code = "import select; raise SystemExit(len(select.select([0], [], [], 0)[0]))"
    for open_input, readable in (False, 1), (True, 0):
        child = start(script(code), open_input=open_input)
        assert child.wait_until(lambda child=child: child.died, 20)
        assert child.returncode == readable


def test_both_of_its_outputs_are_added_to_the_log(start, log):
    for runs in (1, 2):
        child = start(["sh", "-c", "echo out; echo err >&2"])
        assert child.wait_until(lambda child=child: child.died, 20)
        assert log.read_text() == "out\nerr\n" * runs


def test_it_alone_inherits_the_descriptors_that_it_is_given(start):
    reader, writer = os.pipe()
    code = f"import os, signal; os.write({writer}, b'hello'); os.close({writer}); signal.pause()"
    start(script(code), fds=[writer])
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert pipe.read() == b"hello"


def test_it_inherits_no_blocked_or_ignored_signal(start, log):
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
    try:
        child = start(["sh", "-c", "kill -PIPE $$"])
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert child.wait_until(lambda: child.died, 20)
    assert child.returncode == -signal.SIGPIPE


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_it_can_run_as_another_user(start, log):
    child = start(["sh", "-c", "id -u; id -G"], cwd="/", user=(65534, 65533))
    assert child.wait_until(lambda: child.is_over, 20)
    assert log.read_text().split() == ["65534", "65533"]


def test_an_owner_may_have_many_descriptors_open(python):
    code = """
        import os, resource
        from common.warden.child import Child, Job
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, 2048))
        held = [os.dup(0) for _ in range(1100)]
        child = Child(Job(["sh", "-c", "exit 7"], os.environ), None)
        child.wait_until(lambda: child.died)
        child.close()
        print(child.returncode)
        """
    assert python(code).communicate()[0] == "7\n"


def test_a_detached_program_runs_until_its_pipe_says_to_leave(log, until, tmp_path):
    os.mkfifo(fifo := tmp_path / "stop")
    with fifo.open("r+b", buffering=0) as pipe, (tmp_path / "lock").open("w") as lock:
        job = Job(FAMILY, os.environ, grace=0.1, remove=["stop"])
        detach(job, pipe.fileno(), log, tmp_path, held=[lock.fileno()])
    pids = until(lambda: family_in(log))
    warden = psutil.Process(max(psutil.Process().children(), key=psutil.Process.create_time).pid)
    try:
        assert lock.name in [file.path for file in warden.open_files()]
        assert lock.name not in [file.path for file in psutil.Process(pids[0]).open_files()]
    finally:
        fifo.write_bytes(LEAVE)
        warden.wait(20)
    assert not any(map(alive, pids))
    assert not fifo.exists()
    with locked(tmp_path / "lock", wait=False):
        pass


def test_a_tethered_program_has_the_commands_streams():
    command = tethered(["sh", "-c", "cat; exec >&-; sleep 1000"], 1)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as warden:
        warden.stdin.write(b"hello")
        warden.stdin.close()
        assert warden.stdout.read() == b"hello"
        (program,) = psutil.Process(warden.pid).children()
        warden.terminate()
    assert not alive(program.pid)


def test_a_tethered_family_ends_with_its_owner(python, log, until):
    code = f"""
        import subprocess, sys
        from common.warden.child import tethered
        subprocess.run(tethered({FAMILY!r}, 0.1), stdout=open(sys.argv[1], "a"))
        """
    owner = python(code, log)
    pids = until(lambda: family_in(log))
    owner.kill()
    until(lambda: not any(map(alive, pids)))


@pytest.mark.parametrize("seed", range(3))
def test_messages_arrive_whole_however_they_are_cut(seed):
    chance = random.Random(seed)
    sent = [("start", chance.randbytes(chance.randrange(300))) for _ in range(50)]
    data, unread, received = b"".join(encode(*message) for message in sent), bytearray(), []
    while data:
        size = chance.choice([1, 2, 3, 400])
        unread += data[:size]
        data = data[size:]
        received += decode(unread)
    assert (received, unread) == (sent, b"")
