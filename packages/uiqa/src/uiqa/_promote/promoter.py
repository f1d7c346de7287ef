"""Writing the journal as a spec, which is kept only once it has been seen to pass."""

import importlib.util
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uiqa._common.warden.child import Job
from uiqa._config import FILE_NAME, Config, find
from uiqa._errors import CheckError, UiqaError
from uiqa._files import FORMAT_VERSION
from uiqa._instance.instance import Instance
from uiqa._promote import spec
from uiqa._promote.drafts import Draft
from uiqa._promote.journal import Journal
from uiqa._promote.room import Room
from uiqa._promote.source import call, tidy
from uiqa._protocol.command import Caller
from uiqa._protocol.results import Result
from uiqa._services.process import run
from uiqa._stores.origins import path_or_url

_PROOF_TIMEOUT = 900
_LINES_AT_EACH_END = 30
_ASSERTION = re.compile(r"^[^#\n]*(\bassert|\bexpect|\.wait\()", re.M)


class Promoter:
    def __init__(self, instance: Instance, config: Config, journal: Journal) -> None:
        self._instance = instance
        self._services = instance.services
        self._config = config
        self._journal = journal
        self._overrides: dict[str, Any] = {}
        self._start_address = ""
        self._written = b""
        """The uiqa.toml that `promote` has made of those settings, if any."""

    def note_start(self, overrides: dict[str, Any]) -> None:
        """`overrides` are the settings that `up` was given, which a spec must repeat."""
        page = self._instance.view.page
        self._journal.follow(self._instance.tabs)
        self._overrides, self._start_address = overrides, page.url
        self._room = Room(self._instance)

    def mark(self) -> None:
        """The spec begins with this address and user, and with the routes that are in force."""
        journal, tabs = self._journal, self._instance.tabs
        journal.begin(page := self._instance.view.page)
        journal.is_partial = True
        for rule in tabs.network.rules:
            if not rule.is_spent:
                options = rule.options | {"times": rule.times and rule.times - rule.hits}
                journal.add(call("uiqa_app.route", rule.pattern, **options), acts=False)
        address = path_or_url(page.url, self._services.url)
        if tabs.user:
            journal.arrive(page, call("uiqa_app.new_tab", address, user=tabs.user), paced=True)
        elif page.url != self._start_address:
            journal.add(call("uiqa_app.goto", address), paced=True)
        if tabs.network.is_offline:
            journal.add("uiqa_app.offline()", paced=True)

    def steps(self, caller: Caller) -> list[str]:
        """Each step's code, as a spec in the caller's folder would have it."""
        names = self._standing_for()
        return [tidy(spec.code_of(step, caller.cwd, names), names) for step in self._journal.steps]

    def promote(self, caller: Caller, file: str, *, force: bool, again: bool) -> Result:
        path = (caller.cwd / file).resolve()
        if not re.fullmatch(r"test_[\w-]+\.py|[\w-]+_test\.py", path.name):
            raise UiqaError(f"pytest would not collect {path.name}; name it test_SOMETHING.py")
        if path.exists() and not force:
            raise UiqaError(f"{file} exists; --force replaces it")
        if importlib.util.find_spec("pytest") is None:
            raise UiqaError(f"proving a spec needs pytest, which {sys.executable} does not have")
        draft, remarks = Draft(path), list[str]()
        retry = shlex.join(["uiqa", "promote", file, "--again", *["--force"] * path.exists()])
        if again:
            if not _ASSERTION.search(code := draft.code()):
                raise CheckError(f"{draft.file} asserts nothing, so it could never fail")
        elif draft.is_edited and not force:
            raise UiqaError(
                f"{draft.file} has changes of yours. `{retry}` proves it, and --force replaces it"
            )
        elif not any(step.asserts for step in self._journal.steps):
            raise CheckError(
                "the steps assert nothing, so the spec could never fail for a good reason. "
                "Add `uiqa expect` or `uiqa wait-event`, and promote again"
            )
        else:
            settings, remarks = self._configuration(path)
            steps, timeout = self._journal.steps, self._config.browser.timeout
            draft.write(code := spec.render(steps, path, settings, self._standing_for(), timeout))
        if refusal := self._prove(draft.file, caller):
            ways_out = (
                f"The spec is kept as {draft.file}. Mend it, and run `{retry}`. Or remove a step "
                "with `uiqa steps --drop N`, and promote again."
            )
            raise CheckError("\n".join([refusal, *remarks, ways_out]))
        draft.become_spec(code)
        text = "\n".join(
            [code, f"wrote {file}, which passed twice", *remarks, *self._remarks(code)]
        )
        return Result(text, {"file": str(path), "code": code})

    def _configuration(self, path: Path) -> tuple[dict[str, Any], list[str]]:
        """See that the spec will start the app as `up` did. Give its marker, and remarks."""
        remarks, file = [], self._config.file or self._config.folder / FILE_NAME
        if not file.exists():
            given = self._overrides.items()
            lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in given]
            file.write_text(
                "\n".join([f"version = {FORMAT_VERSION}\n\n[app]", *lines, ""]), "utf-8"
            )
            self._written = file.read_bytes()
            remarks = [f"wrote {file}, so that the spec can start the app"]
        settings = {} if file.read_bytes() == self._written else dict(self._overrides)
        if find(path.parent) != file:
            settings["config"] = os.path.relpath(file, path.parent)
        return settings, remarks

    def _standing_for(self) -> dict[str, str]:
        """What differs from run to run, and what is secret."""
        journal, app = self._journal, self._services
        urls = app.urls | app.databases.urls
        texts = {url: f"uiqa_app.urls[{json.dumps(name)}]" for name, url in urls.items()}
        texts |= {app.url: "uiqa_app.url", str(app.home): "str(uiqa_app.home)"}
        for name, value in (journal.passwords | journal.secrets).items():
            if self._instance.tabs.secrets.is_everywhere(value):
                texts[value] = f"os.environ[{json.dumps(name)}]"
        return texts

    def _remarks(self, code: str) -> Iterator[str]:
        if names := [name for name in self._journal.passwords if f'"{name}"' in code]:
            yield f"It reads what was typed into password fields from {' and '.join(names)}."
        if self._journal.needed_states and not self._config.state.folder:
            yield (
                f"It needs the saved state {', '.join(sorted(self._journal.needed_states))}, which "
                "git ignores. For other checkouts, set state.folder or use a seed."
            )

    def _prove(self, draft: Path, caller: Caller) -> str | None:
        """Say why it failed, if it did. Both runs share an app, as the tests of a suite do."""
        report = self._services.folder / "proof.verdict"
        report.unlink(missing_ok=True)
        argv = [sys.executable, "-m", "pytest", "-q", "-x", "--tb=short", "--color=no", str(draft)]
        argv += ["-p", "no:cacheprovider", "-p", "uiqa._promote.twice"]
        argv += ["-rN"]  # With CI set, pytest's summary repeats the whole failure.
        env = {**caller.env, **self._journal.passwords, **self._journal.secrets}
        env |= {"PYTHONDONTWRITEBYTECODE": "1", "UIQA_PROOF": str(report)}
        printed = self._services.folder / "proof.out"
        with self._room.lent() as more:
            job = Job(argv, env | more, self._config.folder, grace=15)
            try:
                done = run("the proof", job, printed, _PROOF_TIMEOUT)
            finally:
                printed.unlink(missing_ok=True)
        passed = report.read_text() if report.exists() else "0"
        return None if passed == "2" else f"{_abridged(done.stdout)}\n\n{self._why(passed)}"

    def _why(self, passed: str) -> str:
        if passed == "skipped":
            return "pytest skipped the spec, or expected it to fail, so nothing was proved."
        if passed == "0":
            why = "The spec did not pass from the starting state."
            why += " It may need steps from before the mark." * self._journal.is_partial
        elif self._instance.rewinder.has_memory():
            why = "The spec passed once and then failed. It may be flaky."
        else:
            why = (
                "The spec passed once and then failed. It is flaky, or the app holds something in "
                'memory between tests; for that, set state.between_tests = "restart".'
            )
        if not self._instance.data.exists:
            why += (
                "\nuiqa knows of no database, so what the steps stored outside {home} is still "
                "there. Have the app keep its data in {home} or in a database under [databases], "
                "or set state.databases or state.save."
            )
        return why


def _abridged(output: str) -> str:
    """Keep the failing step, with which pytest's report begins, and the evidence, which ends it."""
    lines = re.sub(r"(?m)^E +Aria snapshot:\n(E.*\n)*", "", output).splitlines()
    if len(lines) > 2 * _LINES_AT_EACH_END:
        lines[_LINES_AT_EACH_END:-_LINES_AT_EACH_END] = ["..."]
    return "\n".join(lines)
