"""Running commands against an app, and turning each outcome into output and an exit status."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from playwright.sync_api import Error

from uiqa._api.app import App
from uiqa._config import Config
from uiqa._driver.aftermath import Aftermath, Note
from uiqa._driver.session import Session
from uiqa._driver.targets import Targets
from uiqa._engines.playwright_internals import wording
from uiqa._errors import CheckError, UiqaError
from uiqa._instance.instance import Instance
from uiqa._instance.rows import RowWatch
from uiqa._promote import snippets
from uiqa._promote.journal import Journal
from uiqa._promote.pacing import Pacer
from uiqa._promote.promoter import Promoter
from uiqa._protocol.command import Caller, Command, Invocation
from uiqa._protocol.results import Result, to_json


@dataclass
class Outcome:
    status: int
    result: Result = field(default_factory=Result)
    error: str = ""
    notes: list[Note] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        followed = [{"kind": note.kind, "text": note.text, **note.details} for note in self.notes]
        error = {"error": self.error} if self.status else {}
        return {"ok": not self.status, **error, **self.result.data, "followed": followed}


class Driver:
    """Make one before the app's page opens, so that it sees the first load."""

    def __init__(self, instance: Instance, config: Config) -> None:
        self.during: Callable[[Invocation], AbstractContextManager[object]] = nullcontext
        """Is entered for each step."""
        self._secrets = instance.tabs.secrets
        self._pacer = Pacer(instance.tabs)
        self._journal = journal = Journal(self._pacer.begin_step())
        self._aftermath = aftermath = Aftermath(instance, RowWatch(instance, config.rows))
        self._promoter = promoter = Promoter(instance, config, journal)
        app, targets = App(instance), Targets(instance)
        parts = app, instance, targets, aftermath, journal, self._pacer, promoter
        self._session_for = partial(Session, *parts)

    def note_start(self, overrides: dict[str, Any]) -> None:
        """The first page has loaded. `overrides` are the settings that `up` was given."""
        self._pacer.rest()
        self._promoter.note_start(overrides)

    def use_idle_time(self) -> None:
        """Begin work that no step should wait for. It goes on during Playwright's next calls."""
        self._aftermath.requests.keep()

    def perform(self, step: Invocation, caller: Caller) -> Outcome:
        with self.during(step):
            return self.attempt(step.command, lambda: step.perform(self._session_for(caller)))

    def attempt(self, command: Command, action: Callable[[], Result]) -> Outcome:
        journal, downloads = self._journal, self._aftermath.downloads
        journal.need, recorded = self._pacer.begin_step(), len(journal.steps)
        if command.settles:
            downloads.reset()
        try:
            if command.waits_for == "load":
                self._aftermath.requests.keep_now()
            result = action()
            outcome = Outcome(1 if result.failure else 0, result, result.failure)
            if command.settles and not result.failure:
                self._pacer.rest()
                downloads.wait()
                if downloads.begun and len(journal.steps) > recorded:
                    journal.require_download()
        except CheckError as error:
            outcome = Outcome(1, error=str(error))
        except BrokenPipeError:  # The caller has gone.
            raise
        except (UiqaError, OSError) as error:
            outcome = Outcome(2, error=str(error))
        except Error as error:
            status = 2 if wording.is_mistake(error.message) else 1
            outcome = Outcome(status, error=wording.of_action(error))
        except Exception as error:
            if not (failure := snippets.failure_of_handler(error)):
                raise
            outcome = Outcome(1, error=failure)
        outcome.notes = self._aftermath.take(outcome.result.events)
        if command.waits_for == "event" and outcome.status == 1:  # Its error lists what came.
            outcome.notes = [note for note in outcome.notes if note.kind != "event"]
        return outcome

    def report(self, step: Invocation, caller: Caller, outcome: Outcome) -> int:
        if step.json:
            caller.write(1, to_json(self._secrets.masked(outcome.as_json())) + "\n")
            if outcome.status == 2:  # A person is told too, as with any command that cannot run.
                caller.write(2, self._secrets.masked(f"uiqa: {outcome.error}\n"))
            return outcome.status
        # Output that a script may capture stays free of notes.
        texts = [
            (1, outcome.result.text),
            (2, outcome.error and f"uiqa: {outcome.error}"),
            (2 if step.command.prints_data else 1, "\n".join(map(str, outcome.notes))),
        ]
        for stream, text in texts:
            if text:
                caller.write(stream, self._secrets.masked(text) + "\n")
        return outcome.status

    def run_steps(self, steps: list[Invocation], caller: Caller, *, as_json: bool) -> int:
        """Stop at the first that fails."""
        done, status = [], 0
        for number, step in enumerate(steps, start=1):
            if not as_json:
                caller.write(1, f"[{number}/{len(steps)}] {step.command.name}\n")
            outcome = self.perform(step, caller)
            done.append({"command": step.command.name, **outcome.as_json()})
            if not as_json:
                self.report(step, caller, outcome)
            if status := outcome.status:
                break
        skipped = len(steps) - len(done)
        if as_json:
            answer = {"ok": not status, "steps": done, "skipped": skipped}
            caller.write(1, to_json(self._secrets.masked(answer)) + "\n")
        elif skipped:
            caller.write(2, f"uiqa: stopped at step {len(done)}, with {skipped} not run\n")
        return status
