"""The warden of a private server. It stays between programs, and knows what a server leaves.

Beside a warden's orders it obeys "copy" with a golden's folder, "ready" once the server answers,
and "tidy", after which the server's folder can be used again. At last it removes that folder.
"""

import contextlib
import ctypes
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dbfixtures._common.warden.warden import Warden
from dbfixtures._engines.mirror import mirror

_IPC_RMID = 0


class Keeper(Warden):
    stays = True

    def __init__(self, way: str, owner: str, channel: str, folder: str, postgres: str) -> None:
        super().__init__(way, owner, channel)
        self._data = Path(folder, "data")
        self._postgres = Path(postgres)

    def obey(self, word: str, value: Any) -> None:
        if word == "copy":
            self._copy(Path(value))
        elif word == "ready":
            self._give_up_shared_memory()
        elif word == "tidy":
            self._tidy()
            self.tell("done")
        else:
            super().obey(word, value)

    def clean_up(self) -> None:
        self._tidy()
        shutil.rmtree(self._data.parent, ignore_errors=True)

    def _copy(self, golden: Path) -> None:
        """Copy a golden's folder, and also the files for its first clone, as `host` keeps them."""
        try:
            mirror(golden, self._data)
            template = min(self._data.glob("base/?????"))  # The first that initdb did not make.
            mirror(template, template.with_name(f"aside-{template.name}"))
        except (OSError, ValueError):  # Mostly a golden that was evicted. The start then fails.
            shutil.rmtree(self._data, ignore_errors=True)

    def _tidy(self) -> None:
        """Remove all that a server which has ended has outside its folder."""
        data = self._data
        was_killed = (data / "postmaster.pid").exists()
        if was_killed:
            self._give_up_shared_memory()
            self._end_orphans()
        with contextlib.suppress(OSError):
            # A tablespace's folder is the user's. The server's part is named after its version.
            version = (data / "PG_VERSION").read_text().strip()
            for part in list(data.glob(f"pg_tblspc/*/PG_{version}_*")):
                if part.parent.is_symlink():
                    shutil.rmtree(part, ignore_errors=True)
        if was_killed:  # Any orphan that is left can then write nothing that the next server reads.
            shutil.rmtree(data, ignore_errors=True)
            for lock in data.parent.glob(".s.PGSQL.*.lock"):
                lock.unlink()

    def _give_up_shared_memory(self) -> None:
        """Have the kernel free the server's System V segment as soon as no process is attached."""
        with contextlib.suppress(OSError, IndexError, ValueError):
            lines = (self._data / "postmaster.pid").read_text().splitlines()
            key, segment = map(int, lines[6].split())
            libc = ctypes.CDLL(None)
            if libc.shmget(ctypes.c_int(key), ctypes.c_size_t(0), 0) == segment:
                libc.shmctl(segment, _IPC_RMID, None)

    def _end_orphans(self) -> None:
        """A busy backend outlives its postmaster. It is ours if it works in our data folder."""
        import psutil

        with contextlib.suppress(OSError), _as_the_owner_of(self._data):
            for process in psutil.process_iter():
                with contextlib.suppress(OSError, psutil.Error):
                    if self._data.samefile(process.cwd()) and self._postgres.samefile(
                        process.exe()
                    ):
                        process.kill()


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


def main(*arguments: str) -> None:
    Keeper(*arguments).serve()
