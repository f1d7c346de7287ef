"""A scratch store of files, with a folder for each identity."""

import contextlib
import hashlib
import json
import os
import tempfile
from pathlib import Path

from devstack import Identity, Layer, scratch_dir
from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import owner_of
from devstack.agent._base.settings import AgentConfig

_DEEPEST = 16
_LONGEST_NAME = 255
_LONGEST_PATH = 1024


class Drafts:
    def __init__(self, root: Path, max_files: int) -> None:
        self._root = root.resolve()
        self._max_files = max_files

    def folder(self, identity: Identity) -> Path:
        """Named by a hash, since a token's claims may hold any text."""
        return self._root / hashlib.sha256(json.dumps(owner_of(identity)).encode()).hexdigest()[:32]

    def sizes(self, identity: Identity) -> dict[str, int]:
        folder = self.folder(identity)
        paths = sorted(Path(top, name) for top, _, names in os.walk(folder) for name in names)
        files = [path for path in paths if not path.is_symlink()]
        return {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}

    def read(self, identity: Identity, name: str) -> bytes:
        return self._existing(identity, name).read_bytes()

    def write(self, identity: Identity, name: str, content: bytes) -> bool:
        """Return whether the file is new. A failed write leaves the old content whole."""
        path = self._path(identity, name)
        new = not path.exists()
        if new and len(self.sizes(identity)) >= self._max_files:
            raise AgentError("too_large", f"an identity may keep {self._max_files} drafts")
        try:
            with tempfile.TemporaryDirectory(dir=self._root) as beside:
                path.parent.mkdir(parents=True, exist_ok=True)
                Path(beside, "draft").write_bytes(content)
                Path(beside, "draft").replace(path)
        except (FileExistsError, IsADirectoryError, NotADirectoryError):
            message = "one name cannot be both a file and a folder"
            raise AgentError("path_conflict", message) from None
        return new

    def delete(self, identity: Identity, name: str) -> None:
        path = self._existing(identity, name)
        path.unlink()
        with contextlib.suppress(OSError):  # Up to the first folder that is not empty.
            for parent in path.parents[: name.count("/")]:
                parent.rmdir()

    def _existing(self, identity: Identity, name: str) -> Path:
        if not (path := self._path(identity, name)).is_file():
            raise AgentError("not_found", "there is no such draft")
        return path

    def _path(self, identity: Identity, name: str) -> Path:
        parts = name.split("/")
        if not name.isprintable() or "\\" in name or {"", ".", ".."} & set(parts):
            raise AgentError(
                "bad_path",
                "a path is printable names between single slashes, without . or .. or \\",
            )
        longest = max(len(part.encode()) for part in parts)
        if len(parts) > _DEEPEST or longest > _LONGEST_NAME or len(name.encode()) > _LONGEST_PATH:
            raise AgentError(
                "bad_path",
                f"a path has at most {_LONGEST_PATH} bytes, in {_DEEPEST} names of {_LONGEST_NAME}",
            )
        path = self.folder(identity).joinpath(*parts)
        if len(os.fsencode(path)) >= os.pathconf(self._root, "PC_PATH_MAX"):  # 1024 on macOS.
            raise AgentError("bad_path", "the path is too long for this system")
        if os.path.realpath(path) != str(path):
            raise AgentError("bad_path", "the path leads through a symbolic link")
        return path


async def _open(config: AgentConfig, drafts_root: Path) -> Drafts:
    return Drafts(Path(drafts_root), config.drafts.max_files)


drafts_root = scratch_dir("drafts_root", lambda config: config.drafts.root)
drafts = Layer("drafts", _open)
