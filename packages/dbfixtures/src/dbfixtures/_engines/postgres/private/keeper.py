"""The parent of a private server. Run as a script, by `private.py`; of ours it uses only `mirror`.

It runs the commands on its standard input, one to a line, and writes each one's exit status. When
the runner closes that pipe or dies, it stops what is running and removes the server's folder. It
watches the runner's pid as well, because a fork of the runner keeps the pipe open.
"""

import contextlib
import ctypes
import importlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

_IPC_RMID = 0


def main(runner: int, folder: Path, postgres: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    child, data, unread = None, folder / "data", b""
    try:
        while os.getppid() == runner:
            if child is not None and child.poll() is not None:
                print(child.returncode, flush=True)
                child = None
            if b"\n" not in unread:
                if select.select([0], [], [], 0.02)[0]:
                    unread += os.read(0, 1 << 16) or b'"leave"\n'
                continue
            line, _, unread = unread.partition(b"\n")
            if (order := json.loads(line)) == "leave":
                break
            if order == "ready":
                _give_up_shared_memory(data)
            elif isinstance(order, list):
                if not _copied(Path(order[1]), data):
                    break
            elif order == "shut down":
                if child is not None:
                    child.send_signal(signal.SIGINT)
                    child.wait()
            elif order == "stop":
                _stop(child, data, postgres)
                child = None
                print("stopped", flush=True)
            else:
                with (folder / "log").open("ab") as log:
                    child = subprocess.Popen(
                        **order, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                    )
    finally:
        _stop(child, data, postgres)
        shutil.rmtree(folder, ignore_errors=True)


def _copied(golden: Path, data: Path) -> bool:
    """Copy a golden's folder, and also the files for its first clone, as `host.py` keeps them."""
    sys.path.append(str(Path(__file__).parent))
    mirror = importlib.import_module("mirror").mirror
    try:
        mirror(golden, data)
        template = min(data.glob("base/?????"))  # The first database that initdb did not make.
        mirror(template, template.with_name(f"aside-{template.name}"))
    except (OSError, ValueError):  # Mostly a golden that was evicted. The runner does without.
        shutil.rmtree(data, ignore_errors=True)
        return False
    return True


def _stop(child: "subprocess.Popen[bytes] | None", data: Path, postgres: Path) -> None:
    """End the server, and remove all that it has outside its folder."""
    if child is not None:
        # The immediate shutdown, which unlike SIGKILL takes the backends and shared memory.
        child.send_signal(signal.SIGQUIT)
        child.send_signal(signal.SIGCONT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(10)
        child.kill()
        child.wait()
    was_killed = (data / "postmaster.pid").exists()
    if was_killed:
        _give_up_shared_memory(data)
        with contextlib.suppress(OSError), _as_the_owner_of(data):
            _end_orphans(data, postgres)
    with contextlib.suppress(OSError):
        # A tablespace's folder is the user's. The server's part of it is named after its version.
        version = (data / "PG_VERSION").read_text().strip()
        for part in list(data.glob(f"pg_tblspc/*/PG_{version}_*")):
            if part.parent.is_symlink():
                shutil.rmtree(part, ignore_errors=True)
    if was_killed:  # Any orphan that is left can then write nothing that the next server reads.
        shutil.rmtree(data, ignore_errors=True)
        for lock in data.parent.glob(".s.PGSQL.*.lock"):
            lock.unlink()


def _give_up_shared_memory(data: Path) -> None:
    """Have the kernel free the server's System V segment as soon as no process is attached."""
    with contextlib.suppress(OSError, IndexError, ValueError):
        key, segment = map(int, (data / "postmaster.pid").read_text().splitlines()[6].split())
        libc = ctypes.CDLL(None)
        if libc.shmget(ctypes.c_int(key), ctypes.c_size_t(0), 0) == segment:
            libc.shmctl(segment, _IPC_RMID, None)


@contextlib.contextmanager
def _as_the_owner_of(data: Path) -> Iterator[None]:
    """In a container, even root may not look into another user's processes."""
    user, group, owner = os.geteuid(), os.getegid(), data.stat()
    try:
        os.setegid(owner.st_gid if user == 0 else group)
        os.seteuid(owner.st_uid)
        yield
    finally:
        os.seteuid(user)
        os.setegid(group)


def _end_orphans(data: Path, postgres: Path) -> None:
    """A busy backend outlives its postmaster. It is ours if it works in our data folder."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "cwd").samefile(data) and (process / "exe").samefile(postgres):
                os.kill(int(process.name), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]))
