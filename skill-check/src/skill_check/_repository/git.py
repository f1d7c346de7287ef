"""Asking git about a repository, without letting the repository configure git.

A repository's config can name programs that even read-only commands run: a file monitor, a diff
driver, or the transport that fetches what a partial clone lacks. So git works in an empty
repository of ours, which borrows only the objects and the index. The one command that sees the
real config is `rev-parse`, which finds those files and reads neither.
"""

import contextlib
import os
import subprocess
from pathlib import Path

from skill_check._common import folders
from skill_check._findings import CheckError

_BORROWED = ("objects", "index", "shallow")
_LONGEST_WAIT = 60


class GitError(CheckError):
    """git could not answer. The text says why."""


class Git:
    def __init__(self, root: Path) -> None:
        try:
            with contextlib.ExitStack() as stack:
                self._ours = stack.enter_context(folders.temporary("skill-check-")).absolute()
                self._borrow(root / ".git", self._ours)
                self.close = stack.pop_all().close
        except OSError as error:
            raise GitError(f"git needs a temporary folder: {error.strerror}") from None

    def _borrow(self, theirs: Path, ours: Path) -> None:
        places = [word for name in _BORROWED for word in ("--git-path", name)]
        question = ["rev-parse", *places, "--show-object-format", "--revs-only", "HEAD"]
        *paths, hashing, head = self._run(theirs, question, "").split("\n", len(_BORROWED) + 1)
        self.head = head.strip()
        """Empty before the first commit."""
        files = [*map(Path, paths), *Path(paths[1]).parent.glob("sharedindex.*")]
        for file in filter(Path.exists, files):
            (ours / file.name).symlink_to(file)
        self.is_shallow = (ours / "shallow").exists()
        (ours / "refs").mkdir()
        (ours / "HEAD").write_text("ref: refs/heads/none\n")
        (ours / "config").write_text(
            f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {hashing}\n"
        )

    def ask(self, *arguments: str, given: str = "") -> str:
        return self._run(self._ours, list(arguments), given)

    def _run(self, repository: Path, arguments: list[str], given: str) -> str:
        environment = {"GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ.get("PATH", os.defpath)}
        try:
            done = subprocess.run(
                ["git", f"--git-dir={repository}", *arguments],
                input=given.encode(),
                capture_output=True,
                cwd=self._ours,
                env=environment,
                timeout=_LONGEST_WAIT,
                check=False,
            )
        except OSError as error:
            raise GitError(f"git cannot be run: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"git took more than {_LONGEST_WAIT} seconds") from None
        if done.returncode:
            raise GitError(f"git said: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout)
