"""The fence, as the process that called `for_app` holds it."""

import contextlib
import glob
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dbfixtures._app.fence import guard
from dbfixtures._engines.table import kind_at, place_of
from dbfixtures._goldens.usage import displaced
from dbfixtures._run import runs
from dbfixtures._run.pools.journal import published


class Fence:
    def __init__(
        self,
        variables: list[str],
        root: Path,
        scratch: Iterable[Path] | None,
        allow: Iterable[str],
        named: list[tuple[str, str]],
    ) -> None:
        self.named = named
        self._folder = runs.run_folder()
        self._file = self._folder / "rules.json"
        root = root.resolve()
        allowed = [*allow]
        # A rule that is a path has to match a real and absolute one.
        base = Path(glob.escape(str(root)))
        allowed += [os.path.realpath(base / os.path.expanduser(rule)) for rule in allowed]
        refusals = str(self._folder / "refusals")
        folders = None if scratch is None else [f"{folder}{os.sep}" for folder in scratch]
        self._rules = guard.Rules(variables, str(root), folders, allowed, named, [], refusals, "")

    @contextlib.contextmanager
    def standing(self) -> Iterator[None]:
        """Guard this process."""
        guard.install()
        with published(str(self._folder / "journal")) as journal:
            self._rules = self._rules._replace(journal=journal)
            self._publish()
            guard.in_force.append(self._rules)
            try:
                yield
            finally:
                guard.in_force.remove(self._rules)

    def for_children(self) -> contextlib.AbstractContextManager[None]:
        """Guard the Python programs that this process starts."""
        files = [*json.loads(os.environ.get(guard.VARIABLE, "[]")), str(self._file)]
        folders = filter(None, [guard.STARTUP, os.environ.get("PYTHONPATH")])
        return displaced.setting(
            {guard.VARIABLE: json.dumps(files), "PYTHONPATH": os.pathsep.join(folders)}
        )

    def admit(self, address: Path | str) -> None:
        """Open the rest of a private server, as an app may first ask `postgres` what exists."""
        if isinstance(address, str) and kind_at(address).shared_url is None:
            self._rules.ports[:] = [place_of(address).parts["port"]]
            self._publish()

    def _publish(self) -> None:
        self._file.write_text(json.dumps(self._rules))

    def take_refusals(self) -> list[str]:
        """Return the errors that any process has been given since the last call."""
        try:
            lines = (file := Path(self._rules.refusals)).read_text().splitlines()
        except FileNotFoundError:
            return []
        file.unlink()
        return [json.loads(line) for line in dict.fromkeys(lines) if line.endswith('"')]
