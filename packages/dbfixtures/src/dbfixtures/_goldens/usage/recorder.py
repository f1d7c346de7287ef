"""Watching one build, and turning what was seen into the facts on which it depends."""

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dbfixtures._common.inputs import is_noise
from dbfixtures._goldens.usage import imports
from dbfixtures._goldens.usage.facts import Present, distributions
from dbfixtures._goldens.usage.inference import inferred
from dbfixtures._goldens.usage.launches import Launch
from dbfixtures._goldens.usage.modules import Modules
from dbfixtures._goldens.usage.project import Project, site_of
from dbfixtures._goldens.usage.tracing import Trace, traced
from dbfixtures._goldens.usage.watch.causes import Event, is_pythons_own, stamp
from dbfixtures._goldens.usage.watch.listening import logging_to
from dbfixtures._goldens.usage.watch.reads import matches
from dbfixtures._run import runs
from dbfixtures._run.harness import STARTED

_PACKAGE = str(Path(__file__).parents[2]) + os.sep


class Recorder:
    def __init__(self, present: Present, files: Iterable[str]) -> None:
        """The `files` declare and define the builder. The recipe's key covers their content."""
        self.facts: dict[str, dict[str, Any]] = {}
        self.unwatched: list[str] = []
        """What the build did that may have brought in anything, such as "ran psql"."""
        self.unsteady: list[str] = []
        """The files that have been edited since they were read."""
        self._present = present
        self._project = present.project
        self._roots = list(files)
        self._log = runs.run_folder() / "watch.log"
        self._log.touch(mode=0o600)
        self._traces: list[Trace] = []
        self._made: set[str] = set()
        self._changed: set[str] = set()
        self._entered: set[str] = set()
        self._installed: set[tuple[str, str]] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        framework = self._present.framework
        with (
            framework.watching() if framework else contextlib.nullcontext(),
            imports.watched(in_build=True),
            logging_to(str(self._log)),
            traced() as trace,
        ):
            self._traces.append(trace)
            yield

    def finish(self, addresses: str) -> None:
        """Work out the facts. A socket that `addresses` mentions leads to the build's own draft."""
        logged = [json.loads(line) for line in self._log.read_bytes().splitlines()]
        self._log.unlink()
        joined = {name for kind, name, *_ in logged if kind == "joined"}
        self._changed = {name for kind, name, *_ in logged if kind in ("made", "changed")}
        self._entered = {name for kind, name, *_ in logged if kind == "entered"}
        forks = (seen for kind, _, seen, _ in logged if kind == "traced")
        self._traces += [Trace(set(files), set(modules)) for files, modules in forks]
        self._add("python", "")
        for kind, name, seen in self._before_the_build():
            self._note(kind, name, seen, joined, earlier=True)
        for kind, name, seen in _without_handed_copies(logged):
            if kind != "socket":
                self._note(kind, name, seen, joined, earlier=False)
            elif not _is_among(name, addresses):
                self.unwatched.append(f"connected to {'port ' * name.isdigit()}{name}")
        self._add_packages()
        self._present.memo.save()
        if framework := self._present.framework:
            names = self.facts.get("file", ())
            files = [self._project.path_of(name) for name in names if name.endswith(".py")]
            for name in framework.facts(files):
                if not self._project.ignores_variable(name.rpartition(" ")[2]):
                    self._add("framework", name)

    def _before_the_build(self) -> Iterator[Event]:
        """Yield the modules that count, and what they read as they were imported."""
        modules, framework = Modules(), self._present.framework
        used = set().union(*(modules.used(trace, self._roots) for trace in self._traces))
        if framework is not None:
            used |= modules.with_imports(framework.roots())
            used |= modules.files.keys() & framework.loaded()
        else:
            # A library's submodules are many, and its top-level name stands for them all.
            names = " ".join(
                sorted(n for n in used if "." not in n or not site_of(modules.files[n]))
            )
            self._add("bystanders", names)
            used |= modules.with_imports(self.facts["bystanders"][names])
        unseen = {}
        for file, name in sorted({modules.files[name]: name for name in used}.items()):
            if file in imports.events:
                seen = ((*event, 0) for event in imports.events[file].values())
                for event in _without_handed_copies(seen):
                    if event[0] != "socket" and not (site_of(file) and event[0] in _OF_PROJECTS):
                        yield event
            else:
                yield "module", file, None
                if not (site_of(file) or self._project.ignores(file)):
                    unseen[file] = sys.modules[name]
        yield from inferred(unseen, self._project.root)

    def _note(self, kind: str, name: str, seen: Any, joined: set[str], *, earlier: bool) -> None:
        present = self._present
        if kind == "variable":
            # Any other value is one that the builder has set, such as the draft's address.
            if earlier or seen == present.variables.get(name):
                self._add_variable(name)
        elif kind == "environment":
            self._add("environment", "")
            for variable in self.facts["environment"][""]:
                self._add_variable(variable)
        elif kind == "cwd":
            if earlier or (name == present.cwd and name not in self._entered):
                self._add("cwd", "")
        elif kind == "unwatched":
            self.unwatched.append(name)
        elif kind == "missing":
            self._note_missing(name, seen)
        elif kind == "launch":
            self._note_launch(Launch(*seen), reported=name in joined)
        elif kind == "made":
            if not any(self._project.name_of(name) in self.facts.get(k, ()) for k in _OF_FILES):
                self._made.add(name)
        elif kind in ("module", "file", "database", "exists", "listing", "glob"):
            self._note_path(kind, name, seen)

    def _add(self, kind: str, name: str) -> None:
        if name not in (known := self.facts.setdefault(kind, {})):
            known[name] = self._present.value(kind, name)

    def _add_variable(self, name: str) -> None:
        if self._present.counts(name):
            self._add("variable", name)
            if self._project.root in self._present.variables.get(name, ""):
                self._add("place", "")  # It leads to this checkout's files, from any checkout.

    def _is_left_out(self, path: str) -> bool:
        return (
            bool(runs.TEMPORARY.fullmatch(path))
            or path.startswith(_PACKAGE)
            or is_pythons_own(path)
            or self._project.ignores(path)
            or not self._made.isdisjoint([path, *map(str, Path(path).parents)])
        )

    def _note_path(self, kind: str, path: str, seen: Any) -> None:
        if kind == "module" and not os.path.exists(path):  # It may be in a zip file.
            path, seen = next((str(p) for p in Path(path).parents if p.is_file()), path), None
        name = self._project.name_of(path)
        if self._is_left_out(path) or (kind in ("exists", "listing") and is_noise(name)):
            return
        if site := site_of(path):
            self._installed.add((site[0], site[1].partition("/")[0]))
            if ".dist-info" in site[1] or ".egg-info" in site[1]:
                if path.endswith("entry_points.txt"):
                    self._add("entry points", "")
                return
        if self._has_moved_on(kind, path, seen):
            self.unsteady.append(Project.shown(name))
        self._add("file" if kind == "module" else kind, name)
        if kind == "module":
            self._add_origin(path)
        if Project.is_local(name) and not site:
            self._add("place", "")

    def _has_moved_on(self, kind: str, path: str, seen: Any) -> bool:
        if kind in ("listing", "glob") and seen is not None:
            now = matches(path) if kind == "glob" else os.listdir(path) if stamp(path) else []
            paths = {os.path.join(path, name) for name in set(now) ^ set(seen)}
            return bool(self._present.notable(paths - self._changed))
        if kind not in ("module", "file") or path in self._changed:
            return False
        if kind == "module" and seen is None:  # It was loaded before the watch began.
            return (stamp(path) or [0, 0])[1] > STARTED * 1e9
        return bool(stamp(path) != seen) and not os.path.isdir(path)

    def _add_origin(self, path: str) -> None:
        """Another checkout or environment may have another module of the same name."""
        top = Path(path)
        if site := site_of(path):
            top = Path(site[1].partition("/")[0])
        while not site and (top.parent / "__init__.py").exists() and top.parent != top:
            top = top.parent
        name = top.name.partition(".")[0]
        if name not in ("conftest", *self.facts.get("origin", ())):
            self._add("origin", name)
            if self.facts["origin"][name] is None:
                del self.facts["origin"][name]

    def _note_missing(self, module: str, folder: str | None) -> None:
        if folder is not None and (site_of(folder) or self._is_left_out(folder)):
            return  # It could come only with another version of its package.
        name = module if folder is None else f"{module}\0{self._project.name_of(folder)}"
        self._add("missing", name)

    def _note_launch(self, launch: Launch, *, reported: bool) -> None:
        if os.sep not in launch.program:
            self._add("program", launch.program)
        if reported and launch.is_python():
            self._add_variable("PYTHONPATH")
        elif launch.file is not None or launch.name == "sh" or reported:
            self.unwatched.append(f"ran {launch.name}")
            for path in filter(None, [launch.file, *launch.files_named()]):
                self._note_path("file", path, stamp(path))

    def _add_packages(self) -> None:
        for site in {site for site, _ in self._installed}:
            for name, (version, folder) in distributions(site).items():
                try:
                    files = Path(folder, "RECORD").read_text(errors="replace")
                except OSError:
                    continue
                tops = {re.split("[/,]", line)[0] for line in files.splitlines()}
                used = any((site, top) in self._installed for top in tops if "-info" not in top)
                # Its files are facts too, which is all that we have for another interpreter's.
                if used and self._present.value("package", name) == version:
                    self._add("package", name)


_OF_FILES = ("file", "database", "exists")
_OF_PROJECTS = ("environment", "launch")
"""What does not count when an installed library does it as it is imported."""


def _without_handed_copies(logged: Iterable[Any]) -> list[Event]:
    """Leave out each copy of the environment that was made for a child, whose own reads count."""
    events: list[Event | None] = []
    latest: dict[int, int] = {}
    for kind, name, seen, pid in logged:
        if kind == "environment":
            latest[pid] = len(events)
        elif kind == "handed" and pid in latest:
            events[latest[pid]] = None
        events.append((kind, name, seen))
    return [event for event in events if event is not None]


def _is_among(socket: str, addresses: str) -> bool:
    if socket.isdigit():
        return bool(re.search(rf"[:=]{socket}\b", addresses))
    return os.path.dirname(socket) in addresses or bool(runs.TEMPORARY.fullmatch(socket))
