"""Writing the journal as a spec, which is kept only once it has been seen to pass."""

import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from uiqa._common.warden.child import Job
from uiqa._config import FILE_NAME, Config, find
from uiqa._errors import CheckError, UiqaError
from uiqa._files import FORMAT_VERSION
from uiqa._instance.instance import Instance
from uiqa._promote import spec
from uiqa._promote.journal import Journal
from uiqa._promote.room import Room
from uiqa._promote.source import call
from uiqa._protocol.command import Caller
from uiqa._protocol.results import Result
from uiqa._services.process import run

_PROOF_TIMEOUT = 900
_LINES_AT_EACH_END = 30


class Promoter:
    def __init__(self, instance: Instance, config: Config, journal: Journal) -> None:
        self._instance = instance
        self._services = instance.services
        self._data = instance.data
        self._config = config
        self._journal = journal
        self._overrides: dict[str, Any] = {}
        self._start_address = ""

    def note_start(self, overrides: dict[str, Any]) -> None:
        """`overrides` are the settings that `up` was given, which a spec must repeat."""
        self._journal.follow(page := self._instance.view.page)
        self._overrides, self._start_address = overrides, page.url
        self._room = Room(self._instance)

    def mark(self) -> None:
        self._journal.begin(page := self._instance.view.page)
        self._journal.is_partial = True
        if page.url != self._start_address:
            self._journal.add(call("uiqa_app.goto", self._relative(page.url)))

    def _relative(self, address: str) -> str:
        rest = address.removeprefix(self._services.url)
        return rest if rest.startswith("/") and not rest.startswith("//") else address

    def promote(self, caller: Caller, file: str, force: bool) -> Result:
        path = (caller.cwd / file).resolve()
        if not re.fullmatch(r"test_[\w-]+\.py|[\w-]+_test\.py", path.name):
            raise UiqaError(f"pytest would not collect {path.name}; name it test_SOMETHING.py")
        if path.exists() and not force:
            raise UiqaError(f"{file} exists; --force replaces it")
        if not any(step.asserts for step in self._journal.steps):
            raise CheckError(
                "the steps assert nothing, so the spec could never fail for a good reason. "
                "Add `uiqa expect` or `uiqa wait-event`, and promote again"
            )
        if importlib.util.find_spec("pytest") is None:
            raise UiqaError(f"proving a spec needs pytest, which {sys.executable} does not have")
        with ExitStack() as undo:
            path.parent.mkdir(parents=True, exist_ok=True)
            config, settings, remarks = self._configuration(path, undo)
            code = spec.render(self._journal.steps, path, settings, self._standing_for())
            draft = path.with_name(f"{path.stem}_draft_{os.getpid()}.py")
            undo.callback(draft.unlink, missing_ok=True)
            draft.write_text(code, encoding="utf-8")
            self._prove(draft, config, caller)
            draft.replace(path)
            undo.pop_all()
        text = "\n".join(
            [code, f"wrote {file}, which passed twice", *remarks, *self._remarks(code)]
        )
        return Result(text, {"file": str(path), "code": code})

    def _configuration(self, path: Path, undo: ExitStack) -> tuple[Path, dict[str, Any], list[str]]:
        """See that the spec will start the app as `up` did. Give its file, marker and remarks."""
        settings, remarks = dict(self._overrides), []
        file = self._config.file or self._config.folder / FILE_NAME
        if not file.exists():
            lines = [f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in settings.items()]
            file.write_text(
                "\n".join([f"version = {FORMAT_VERSION}\n\n[app]", *lines, ""]), "utf-8"
            )
            undo.callback(file.unlink)
            settings, remarks = {}, [f"wrote {file}, so that the spec can start the app"]
        if find(path.parent) != file:
            settings["config"] = os.path.relpath(file, path.parent)
        return file, settings, remarks

    def _standing_for(self) -> dict[str, str]:
        """What differs from run to run, and what is secret."""
        journal, app = self._journal, self._services
        texts = {url: f"uiqa_app.urls[{json.dumps(name)}]" for name, url in app.urls.items()}
        texts |= {app.url: "uiqa_app.url", str(app.home): "str(uiqa_app.home)"}
        secrets = journal.hidden(journal.passwords | journal.secrets)
        return texts | {value: f"os.environ[{json.dumps(name)}]" for value, name in secrets.items()}

    def _remarks(self, code: str) -> Iterator[str]:
        if names := [name for name in self._journal.passwords if f'"{name}"' in code]:
            yield f"It reads what was typed into password fields from {' and '.join(names)}."
        if self._journal.needed_states and not self._config.state.folder:
            yield (
                f"It needs the saved state {', '.join(sorted(self._journal.needed_states))}, which "
                "git ignores. For other checkouts, set state.folder or use a seed."
            )

    def _prove(self, draft: Path, config: Path, caller: Caller) -> None:
        """Both runs share an app, as the tests of a suite do."""
        report = self._services.folder / "proof.json"
        report.unlink(missing_ok=True)
        argv = [sys.executable, "-m", "pytest", "-q", "-x", "--tb=short", "--color=no", str(draft)]
        argv += ["-p", "no:cacheprovider", "-p", "uiqa._promote.twice"]
        argv += ["-rN"]  # With CI set, pytest's summary repeats the whole failure.
        secrets = self._journal.passwords | self._journal.secrets
        argv += ["--uiqa-no-trace"] * bool(secrets)  # A trace holds all that was typed.
        env = {**caller.env, **secrets}
        env |= {"PYTHONDONTWRITEBYTECODE": "1", "UIQA_PROOF": str(report)}
        printed, kept = self._services.folder / "proof.out", self._services.folder / "refused.py"
        kept.unlink(missing_ok=True)
        with self._room.lent() as more:
            job = Job(argv, env | more, config.parent, grace=15)
            try:
                done = run("the proof", job, printed, _PROOF_TIMEOUT)
            finally:
                printed.unlink(missing_ok=True)  # Playwright's errors quote what was typed.
        passed = json.loads(report.read_text()) if report.exists() else 0
        if passed == 2:
            return
        kept.write_bytes(draft.read_bytes())
        output = _abridged(self._journal.redacted(done.stdout, passwords=True))
        raise CheckError(f"{output}\n\n{self._why(passed)}\nIt was not written; see {kept}")

    def _why(self, passed: int) -> str:
        has_data = self._data.exists
        if not passed:
            why = "The spec did not pass from the starting state."
            why += " It may need steps from before the mark." * self._journal.is_partial
        elif has_data:
            why = (
                "The spec passed once and then failed. It is flaky, or the app keeps state that is "
                'not restored between tests; for that, set state.between_tests = "restart".'
            )
        else:
            why = "The spec passed once and then failed. It may be flaky."
        if not has_data:
            why += (
                "\nuiqa knows of no database, so what the steps stored outside {home} is still "
                "there. Have the app keep its data in {home}, or set state.databases or state.save."
            )
        return why


def _abridged(output: str) -> str:
    """Keep the failing step, with which pytest's report begins, and the evidence, which ends it."""
    lines = re.sub(r"(?m)^E +Aria snapshot:\n(E.*\n)*", "", output).splitlines()
    if len(lines) > 2 * _LINES_AT_EACH_END:
        lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END] = ["..."]
    return "\n".join(lines)
