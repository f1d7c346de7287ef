"""Finding all that a program has started, wherever it went."""

import os


class Family:
    """The portable way: the program's group, its descendants, and all who carry its mark.

    The mark is a variable in the program's environment. It finds a daemon that has left both the
    group and its parent.
    """

    adopts = False
    """Whether every member is a descendant of the warden."""

    def __init__(self) -> None:
        self._mark = f"WARDEN_{os.urandom(5).hex().upper()}"
        self._known: set[object] = set()

    def prepare(self, env: dict[str, str]) -> None:
        """This runs in the program's process, just before the program does."""
        env[self._mark] = "1"

    def members(self, group: int | None) -> dict[int, int]:
        """Map each living member's pid to its process group."""
        import psutil

        warden = psutil.Process()
        self._known.update(warden.children(recursive=True))
        found = {}
        # The second look is for a daemon that forked and left while we took the first.
        for process in (each for _ in range(2) for each in psutil.process_iter()):
            try:
                if process.create_time() < warden.create_time():
                    continue
                # A process whose first thread has ended looks like a zombie, though others run on.
                if process.status() == psutil.STATUS_ZOMBIE and process.num_threads() < 2:
                    continue
                its_group = os.getpgid(process.pid)
                # psutil compares start times too, so a pid that is used again does not match.
                if its_group == group or process in self._known or self._mark in process.environ():
                    self._known.update([process, *process.children(recursive=True)])
                    found[process.pid] = its_group
            except (psutil.Error, OSError):
                pass  # It has just ended, or is another user's.
        return found


class LinuxFamily(Family):
    """Being a subreaper, the warden inherits every orphan, so the family is its descendants."""

    adopts = True
    _PR_SET_PDEATHSIG = 1
    _PR_SET_CHILD_SUBREAPER = 36
    _SIGKILL = 9

    def __init__(self) -> None:
        self._prctl(self._PR_SET_CHILD_SUBREAPER, 1)

    def prepare(self, env: dict[str, str]) -> None:
        self._prctl(self._PR_SET_PDEATHSIG, self._SIGKILL)  # For when the warden is killed.

    def members(self, group: int | None) -> dict[int, int]:
        children: dict[int, list[tuple[int, int]]] = {}
        for entry in filter(str.isdigit, os.listdir("/proc")):
            try:
                with open(f"/proc/{entry}/stat", "rb") as stat:
                    state, parent, its_group, *rest = stat.read().rpartition(b")")[2].split()
            except (OSError, ValueError):
                continue  # It ended as we looked.
            if state != b"Z" or int(rest[14]) > 1:  # That field counts its threads.
                children.setdefault(int(parent), []).append((int(entry), int(its_group)))
        found = children.pop(os.getpid(), [])
        for pid, _ in found:
            found += children.pop(pid, ())
        return dict(found)

    @staticmethod
    def _prctl(option: int, value: int) -> None:
        import ctypes

        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
