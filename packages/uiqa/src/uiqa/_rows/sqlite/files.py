"""The feeds of all the SQLite files in a home, as they come and go, and of some others."""

import contextlib
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from uiqa._rows.changes import Change, Remark
from uiqa._rows.sqlite.feed import FileFeed
from uiqa._rows.sqlite.finding import Finder
from uiqa._rows.sqlite.live import LiveFile, stamp


class FileFeeds:
    """A file that appears after `forget` is taken to have been empty before."""

    def __init__(
        self,
        home: Path,
        left_out: Callable[[Path, Collection[str]], Collection[str]],
        is_ignored: Callable[[str], bool],
    ) -> None:
        """`left_out` picks from a folder's names. `is_ignored` is asked of tables and of files."""
        self._home = home
        self._left_out = left_out
        self._is_ignored = is_ignored
        self._finder = Finder(home, left_out, self._offer)
        self._outside: Sequence[Path] = ()
        self._feeds: dict[Path, FileFeed] = {}

    def __len__(self) -> int:
        return len(self._feeds)

    def close(self) -> None:
        for path in list(self._feeds):
            self._drop(path)

    def forget(self, outside: Sequence[Path]) -> None:
        """Begin again from now, and also follow these files, which need not exist yet."""
        self._outside = outside
        self._look(everywhere=True)
        for feed in self._feeds.values():
            feed.forget()

    def changes(self) -> list[tuple[float, str, Change | Remark]]:
        """Each comes with its time and with its file's name."""
        gone = self._look(everywhere=False)
        found: list[tuple[float, str, Change | Remark]] = [
            (time.time(), self._name(path), Remark("", "the database was removed")) for path in gone
        ]
        for path, feed in sorted(self._feeds.items()):
            if (changes := feed.changes()) and self._is_left_out(path):
                self._drop(path)
            else:
                found += [(feed.written_at, self._name(path), change) for change in changes]
        return found

    def _look(self, *, everywhere: bool) -> list[Path]:
        """Return the files that have gone."""
        self._finder.look(everywhere=everywhere)
        for path in self._outside:
            self._offer(path)
        gone = [path for path in self._feeds if not self._offer(path)]
        for path in gone:
            self._drop(path)
        return gone

    def _offer(self, path: Path) -> bool:
        """Follow a file if it is a database. One that takes another's place is compared with it."""
        feed, inode = self._feeds.get(path), stamp(str(path)).inode
        if feed and feed.file.inode == inode:
            return True
        if not inode or self._is_ignored(self._name(path)):
            return False
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_kept:
            unless_kept.callback((file := LiveFile(path)).close)
            if file.is_database():
                if feed:
                    feed.file.close()
                    feed.file = file
                else:
                    self._feeds[path] = FileFeed(file, self._home.parent, self._is_ignored)
                unless_kept.pop_all()
                return True
        return False

    def _drop(self, path: Path) -> None:
        feed = self._feeds.pop(path)
        feed.close()
        feed.file.close()

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._home)) if path.is_relative_to(self._home) else path.name

    def _is_left_out(self, path: Path) -> bool:
        """A web view's folder may be recognised only after its first files have been found."""
        with contextlib.suppress(OSError):
            while path != self._home and path.is_relative_to(self._home):
                names = {each.name for each in path.parent.iterdir()}
                if path.name in self._left_out(path.parent, names):
                    return True
                path = path.parent
        return False
