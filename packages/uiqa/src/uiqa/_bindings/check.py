"""`uiqa bindings-check`: generate afresh, and compare with what the working tree has."""

import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path

from uiqa._bindings import backup
from uiqa._bindings.diff import differences
from uiqa._common.locks import locked
from uiqa._config import Config, Generator, chosen
from uiqa._errors import UiqaError
from uiqa._files import scratch, store
from uiqa._protocol import client
from uiqa._protocol.results import Result
from uiqa._services.generators import filled, generate


def check_all(settings: Config, names: list[str]) -> Result:
    work = store(settings.folder, "bindings")
    parts, found = [], {}
    with _orderly_exit(), locked(work / "lock") as lock:
        if note := backup.recover(settings.folder, work):
            client.write(2, f"uiqa: {note}\n")
        for name in chosen("bindings", settings.bindings, names):
            check = _Check(settings, name)
            found[name] = diffs = check.run(work, lock)
            parts.append("".join(diffs.values()) + check.verdict(len(diffs)))
    return Result("\n".join(parts), {"ok": not any(found.values()), "bindings": found})


class _Check:
    def __init__(self, config: Config, name: str) -> None:
        self.name = name
        self.key = f"bindings.{name}"
        self.project = config.folder
        self.declared = config.bindings[name]
        self.outputs = {each: (self.project / each).resolve() for each in self.declared.outputs}
        self.in_place = self._generator("a") == self._generator("b")
        if not self.in_place and len(self.outputs) > 1:
            raise UiqaError(f"{self.key}.output: {{out}} stands for one file or folder, not a list")
        for each, path in self.outputs.items():
            if self.in_place and (self.project / ".uiqa" / "bindings").is_relative_to(path):
                raise UiqaError(
                    f"{self.key}.output: {each!r} holds the project itself. Name the generated "
                    "files or their folder, or have the generator write to {out}"
                )

    def run(self, work: Path, lock: int) -> dict[str, str]:
        kept = self._read(self.outputs)
        with ExitStack() as stack:
            if self.in_place:
                places, generator = self.outputs, self._generator("")
                stack.enter_context(backup.lent(self.project, list(places.values()), work))
                for file in self._files(places).values():  # Or a removed one would go unnoticed.
                    file.unlink()
            else:
                [(name, path)] = self.outputs.items()
                out = stack.enter_context(scratch(self.project)) / "out" / path.name
                (out if path.is_dir() or name.endswith("/") else out.parent).mkdir(parents=True)
                places, generator = {name: out}, self._generator(str(out))
            output = generate(self.key, generator, self.project, {}, work / "log", lock)
            fresh = self._read(places)
        if not any(fresh.values()):
            where = ", ".join(self.outputs) if self.in_place else "{out}"
            raise UiqaError(f"{self.key}: its generator wrote nothing to {where}{output}")
        return differences(kept, fresh)

    def verdict(self, differing: int) -> str:
        if not differing:
            return f"{self.name} is up to date"
        generator = self._generator(str(next(iter(self.outputs.values()))))
        words = [f"{name}={shlex.quote(value)}" for name, value in generator.env.items()]
        words += map(shlex.quote, generator.command or [])
        files = "1 file differs" if differing == 1 else f"{differing} files differ"
        return (
            f"{self.name} is out of date: {files} from what its generator writes. "
            f"In {self.project / generator.cwd}, run `{' '.join(words)}`"
        )

    def _generator(self, out: str) -> Generator:
        return filled(self.key, self.declared, {"out": out, "project": str(self.project)})

    def _files(self, places: dict[str, Path]) -> dict[str, Path]:
        """The generated files that are at these places, by their names in the project."""
        files = {}
        for name, place in places.items():
            if place.is_file():
                files[str(Path(name))] = place
                continue
            for path in place.rglob("*"):
                within = path.relative_to(place)
                if (
                    (path.is_symlink() or path.is_file())
                    and _matches(within, self.declared.include)
                    and not _matches(within, [*self.declared.ignore, "__pycache__", ".uiqa"])
                ):
                    files[str(name / within)] = path
        return files

    def _read(self, places: dict[str, Path]) -> dict[str, bytes]:
        return {
            name: b"link to %b\n" % os.fsencode(path.readlink())
            if path.is_symlink()
            else path.read_bytes()
            for name, path in self._files(places).items()
        }


def _matches(path: Path, patterns: list[str]) -> bool:
    """Whether the path, a folder on it, or the name of either, fits a pattern."""
    texts = [*path.parts, *map(str, (path, *path.parents[:-1]))]
    return any(fnmatchcase(text, each.rstrip("/")) for text in texts for each in patterns)


@contextmanager
def _orderly_exit() -> Iterator[None]:
    """Unwind on the first signal to stop, and let no later one cut that short."""

    def stop(number: int, _frame: object) -> None:
        for each in before:
            signal.signal(each, lambda *_: None)
        raise SystemExit(128 + number)

    handlers = {number: signal.getsignal(number) for number in backup.STOP_SIGNALS}
    before = {number: each for number, each in handlers.items() if each != signal.SIG_IGN}
    try:
        for number in before:
            signal.signal(number, stop)
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
