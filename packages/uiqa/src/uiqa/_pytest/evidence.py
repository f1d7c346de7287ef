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
from uiqa._secrets import traces
from uiqa._services import logs


class Evidence:
    """Gathers from now until `during` closes."""

    def __init__(self, instance: Instance, during: ExitStack, *, trace: bool) -> None:
        self._instance = instance
        self._secrets = instance.tabs.secrets
        services = instance.services
        self._log_starts = {name: logs.size(services.log(name)) for name in services.urls}
        self._traced: BrowserContext | None = None
        if trace:
            instance.tabs.watchers.append(self._trace)
            during.callback(instance.tabs.watchers.remove, self._trace)
            during.callback(self._end_trace, None)

    def _trace(self, context: BrowserContext) -> None:
        context.tracing.start(screenshots=self._instance.engine.traces_screenshots, snapshots=True)
        self._traced = context

    def _end_trace(self, file: Path | None) -> None:
        context, self._traced = self._traced, None
        if context:
            with contextlib.suppress(Error):
                context.tracing.stop(path=file)

    def _keep_trace(self, file: Path) -> None:
        self._end_trace(raw := self._instance.services.folder / file.name)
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
        self._keep_trace(folder / "trace.zip")
        events = instance.events.after(0)
        lines = (json.dumps(secrets.masked(asdict(event))) + "\n" for event in events)
        (folder / "events.jsonl").write_text("".join(lines))
        report = [f"event: {event}" for event in events[-10:]]
        for name, start in self._log_starts.items():
            if (log := instance.services.log(name)).exists():
                text = secrets.mask(log.read_bytes().decode(errors="surrogateescape"))
                (folder / log.name).write_bytes(text.encode(errors="surrogateescape"))
                report += [f"{name}: {line}" for line in logs.tail(log, 20, start).splitlines()]
        kept = ", ".join(sorted(file.name for file in folder.iterdir()))
        return "\n".join([*map(secrets.mask, report), f"Kept {kept} in {folder}"])
