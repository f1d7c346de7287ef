"""Keeping a store outside the home to one run, since two would each undo the other's writes."""

import hashlib
import os
import secrets
from contextlib import ExitStack
from pathlib import Path

from uiqa._common.locks import locked
from uiqa._errors import UiqaError
from uiqa._files import store

_LENT = "UIQA_LENT"


class Claims:
    def __init__(self, project: Path, instance: str) -> None:
        self._project = project
        self._holder = f"{instance!r}, pid {os.getpid()}"
        self._token = secrets.token_hex(8)
        self._held = ExitStack()
        self._taken: set[str] = set()

    def database(self, file: Path) -> None:
        self._take(
            str(file),
            str(file),
            "Have the app keep it in {home}, or put {instance} in its name",
            beyond_project=not file.is_relative_to(self._project),
        )

    def command(self, identity: str, *, beyond_project: bool) -> None:
        self._take(
            identity,
            "the store that state.save saves",
            "To give each run its own, name it with {home}, {instance} or a service's port, in "
            "state.save, state.restore and the app's settings",
            beyond_project=beyond_project,
        )

    def _take(self, identity: str, what: str, way_out: str, *, beyond_project: bool) -> None:
        if identity in self._taken:
            return
        folder = _users_folder() if beyond_project else store(self._project, "locks")
        lock = folder / hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]
        while True:
            try:
                descriptor = self._held.enter_context(locked(lock, wait=False))
                break
            except BlockingIOError:
                token, _, holder = lock.read_text().partition(" ")
                if token != os.environ.get(_LENT):
                    raise UiqaError(
                        f"another run of the app{holder and f' ({holder})'} is using {what}, and "
                        f"each would undo the other's writes. {way_out}. Or run one at a time: "
                        "stop the other with `uiqa down`, or give pytest -n0"
                    ) from None
                lock = lock.with_name(f"{lock.name}-lent")  # One borrower at a time.
        os.ftruncate(descriptor, 0)
        os.write(descriptor, f"{self._token} {self._holder}".encode())
        self._taken.add(identity)

    def lent(self) -> dict[str, str]:
        """The variables with which another run may use these stores, while they stay ours."""
        return {_LENT: self._token}

    def release(self) -> None:
        self._held.close()
        self._taken.clear()


def _users_folder() -> Path:
    """Where the runs of all projects meet, whatever TMPDIR each has."""
    folder = Path(f"/tmp/uiqa.locks.{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.is_symlink() or folder.stat().st_uid != os.getuid():
        raise UiqaError(f"uiqa keeps its locks in {folder}, which is not this user's; remove it")
    return folder
