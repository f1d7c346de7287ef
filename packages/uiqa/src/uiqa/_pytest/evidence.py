"""What is kept of a test's use of the app, if the test fails. None of it holds a secret."""

import contextlib
import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from playwright.sync_api import BrowserContext, Error

from uiqa._errors import UiqaError
from uiqa._instance.instance import Instance
from uiqa._instance.screenshots import showing_secrets
from uiqa._pytest.timeline import Timeline
from uiqa._secrets import traces


class Evidence:
    """Gathers from now until `during` closes."""

    def __init__(
        self, instance: Instance, timeline: Timeline, during: ExitStack, *, trace: bool
    ) -> None:
        self._timeline = timeline
        self._instance = instance
        self._secrets = instance.tabs.secrets
        self._traced: dict[str, BrowserContext] = {}
        if trace:
            instance.tabs.watchers.append(self._trace)
            during.callback(instance.tabs.watchers.remove, self._trace)
            during.callback(self._end_traces)

    def _trace(self, context: BrowserContext) -> None:
        context.tracing.start(screenshots=self._instance.engine.traces_screenshots, snapshots=True)
        self._traced[self._instance.tabs.user_of(context)] = context

    def _end_trace(self, user: str, file: Path | None) -> None:
        with contextlib.suppress(Error):
            self._traced.pop(user).tracing.stop(path=file)

    def _end_traces(self) -> None:
        for user in list(self._traced):
            self._end_trace(user, None)

    def _keep_trace(self, user: str, file: Path) -> None:
        self._end_trace(user, raw := self._instance.services.folder / file.name)
        if raw.exists() and self._secrets:
            traces.copy_masked(raw, file, self._secrets)
            raw.unlink()
        elif raw.exists():
            raw.replace(file)

    def keep(self, folder: Path) -> str:
        """Fill a folder, and return what the test's report should say."""
        instance, secrets = self._instance, self._secrets
        folder.mkdir(parents=True, exist_ok=True)
        if instance.tabs.is_open:
            with contextlib.suppress(Error, UiqaError):  # The page may be the thing that broke.
                page = instance.tabs.page
                page.screenshot(path=folder / "screenshot.png", mask=showing_secrets(page, secrets))
                instance.events.catch_up()
        for user in list(self._traced):
            self._keep_trace(user, folder / (f"trace-{user}.zip" if user else "trace.zip"))
        events = instance.events.after(0)
        lines = (json.dumps(secrets.masked(asdict(event))) + "\n" for event in events)
        (folder / "events.jsonl").write_text("".join(lines))
        report = self._timeline.write(folder / "timeline.txt")
        for name in instance.services.urls:
            if (log := instance.services.log(name)).exists():
                text = secrets.mask(log.read_bytes().decode(errors="surrogateescape"))
                (folder / log.name).write_bytes(text.encode(errors="surrogateescape"))
        kept = ", ".join(sorted(file.name for file in folder.iterdir()))
        return "\n".join([*report, f"Kept {kept} in {folder}"])
