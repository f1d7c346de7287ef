"""Running commands against an app, and turning each outcome into output and an exit status."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from playwright.sync_api import Error

from uiqa._commands.steps.acting import PageSteps
from uiqa._commands.steps.backend import BackendSteps
from uiqa._commands.steps.checking import AuditSteps
from uiqa._driver.aftermath import Aftermath, Note
from uiqa._driver.targets import MISTAKE, advised
from uiqa._errors import CheckError, UiqaError
from uiqa._files import read_text
from uiqa._instance.instance import App
from uiqa._promote.journal import Journal
from uiqa._promote.promoter import Promoter
from uiqa._protocol.command import ACTIONS, DATA
from uiqa._protocol.grammar import Invocation, parse_steps
from uiqa._protocol.request import Caller, FindingsError, Result, to_json


@dataclass
class Outcome:
    status: int = 0
    result: Result = field(default_factory=Result)
    error: str = ""
    notes: list[Note] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        followed = [{"kind": note.kind, "text": note.text, **note.details} for note in self.notes]
        error = {"error": self.error} if self.status else {}
        return {"ok": not self.status, **error, **self.result.data, "followed": followed}


class Driver:
    """Make one before the app's page opens, so that it sees the first load."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._journal = Journal(app)
        self._aftermath = Aftermath(app)
        self.promoter = Promoter(app, self._journal)
        page_steps = PageSteps(app, self._journal, self._aftermath)
        self._steps = [
            page_steps,
            AuditSteps(app, self._journal, page_steps._targets),
            BackendSteps(app, self._journal),
            self.promoter,
        ]

    def run(self, command: Invocation, caller: Caller) -> int:
        if command.name == "batch":
            return self._batch(command, caller)
        return self.report(command, caller, self._perform(command, caller))

    def _perform(self, command: Invocation, caller: Caller) -> Outcome:
        name = command.name.replace("-", "_")
        step = next(getattr(steps, name) for steps in self._steps if hasattr(steps, name))
        with caller.during(command):
            return self.attempt(command.name, lambda: step(caller, **command.arguments))

    def attempt(self, name: str, step: Callable[[], Result]) -> Outcome:
        outcome = Outcome()
        try:
            outcome.result = step()
            if name in ACTIONS:
                self._aftermath.await_consequences()
        except FindingsError as error:
            outcome = Outcome(1, error.result, str(error))
        except CheckError as error:
            outcome = Outcome(1, error=str(error))
        except BrokenPipeError:  # The caller has gone.
            raise
        except (UiqaError, OSError) as error:
            outcome = Outcome(2, error=str(error))
        except Error as error:
            status = 2 if MISTAKE.search(error.message) else 1
            outcome = Outcome(status, error=advised(_brief(error)))
        outcome.notes = self._aftermath.take(outcome.result.events)
        if name == "wait-event" and outcome.status == 1:  # Its error lists what came.
            outcome.notes = [note for note in outcome.notes if note.kind != "event"]
        return outcome

    def report(self, command: Invocation, caller: Caller, outcome: Outcome) -> int:
        if command.json:
            caller.write(1, to_json(self._journal.redacted(outcome.as_json())) + "\n")
        else:
            self._print(command.name, caller, outcome)
        return outcome.status

    def _print(self, name: str, caller: Caller, outcome: Outcome) -> None:
        # Output that a script may capture stays free of notes.
        texts = [
            (1, outcome.result.text),
            (2, outcome.error and f"uiqa: {outcome.error}"),
            (2 if name in DATA else 1, "\n".join(map(str, outcome.notes))),
        ]
        for stream, text in texts:
            if text:
                caller.write(stream, self._journal.redacted(text) + "\n")

    def _batch(self, batch: Invocation, caller: Caller) -> int:
        lines, file = batch.arguments["steps"], batch.arguments["file"]
        if lines and file:
            raise UiqaError("give steps or --file, not both")
        if file:
            lines = read_text(caller.cwd / file).split("\n")
        elif lines in ([], ["-"]):
            try:
                lines = re.split(r"\r\n?|\n", caller.read_input().decode("utf-8-sig"))
            except UnicodeDecodeError:
                raise UiqaError("the steps are not UTF-8") from None
        return self.run_steps(parse_steps(lines), caller, as_json=batch.json)

    def run_steps(self, steps: list[Invocation], caller: Caller, *, as_json: bool) -> int:
        """Stop at the first that fails."""
        done, status = [], 0
        for number, step in enumerate(steps, start=1):
            if not as_json:
                caller.write(1, f"[{number}/{len(steps)}] {step.name}\n")
            outcome = self._perform(step, caller)
            done.append({"command": step.name, **outcome.as_json()})
            if not as_json:
                self.report(step, caller, outcome)
            if status := outcome.status:
                break
        skipped = len(steps) - len(done)
        if as_json:
            answer = {"ok": not status, "steps": done, "skipped": skipped}
            caller.write(1, to_json(self._journal.redacted(answer)) + "\n")
        elif skipped:
            caller.write(2, f"uiqa: stopped at step {len(done)}, with {skipped} not run\n")
        return status


def _brief(error: Error) -> str:
    """Playwright's message, and of its call log only the last reason for waiting."""
    message, _, log = error.message.partition("\nCall log:")
    reasons = re.findall(r"- ((?:element is not|did not find|<).*)", log)
    return "\n".join([re.sub(r"^\w+\.\w+: (Error: )?", "", message).strip()[:2000], *reasons[-1:]])
