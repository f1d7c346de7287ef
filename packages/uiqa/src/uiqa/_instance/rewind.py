"""Going back to a copy of the app's data, so that nothing newer stays in the app's memory.

There are two ways. In place, the data is put back while the app runs. That is right only if the
app holds nothing in memory, drops it through its control endpoint, or has not been touched since
it last had this data. Otherwise the services are stopped, and started again on the copy.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from uiqa._config import StateSettings
from uiqa._errors import UiqaError
from uiqa._instance.runner import Runner
from uiqa._instance.view import View
from uiqa._services import activity
from uiqa._services.control import ControlClient
from uiqa._services.services import Services
from uiqa._stores import tree
from uiqa._stores.copies import Copy
from uiqa._stores.data import Data
from uiqa._stores.databases import RuinedError, Version
from uiqa._stores.home import Survey
from uiqa._stores.inputs import some
from uiqa._stores.migrations import additions

_FASTER = (
    "uiqa restarts the app after a restore, to drop what it holds in memory. If it holds nothing "
    'there, this line under [state] in uiqa.toml makes it faster: between_tests = "restore"'
)
_NOT_OURS = (
    "uiqa did not start the app, so a restore cannot drop what it holds in memory. Give it the "
    'control hook after_restore. If it holds nothing there, set state.between_tests = "restore"'
)


@dataclass(frozen=True)
class _Rest:
    """A moment at which the app had the data of a copy."""

    copy: object
    touches: tuple[str, int]
    versions: dict[str, Version]
    traffic: activity.Traffic
    began: float


@dataclass
class Rewinder:
    _settings: StateSettings
    _services: Services
    _control: ControlClient
    _data: Data
    _runner: Runner
    _view: View
    saves_while_down: bool = False
    """Whether `state.save` has been seen to work with no service running."""
    _rest: _Rest | None = None
    _advice: str | None = None

    def take_advice(self) -> str:
        """What the user should know about restarts. It is given only once."""
        advice = self._advice or ""
        self._advice = self._advice and ""
        return advice

    def _advise(self, advice: str) -> None:
        if self._advice is None and self._settings.between_tests is None:
            self._advice = advice

    def keepers(self) -> set[str]:
        """The running services that hold the store of `state.save`, which a restore leaves up."""
        services, order = self._services, self._services.order
        others = (services.running() & order.lasting) - {"app"}
        if self._settings.needs is not None or not (others and self._data.commands.exist):
            return others & order.with_needs(self._settings.needs or ())
        folders = [services.home / name for name in self._data.home.survey().servers]
        return {
            name
            for name in others
            if any(activity.works_in(services.family(name), folder) for folder in folders)
        }

    def commands_work_with(self, keepers: set[str]) -> bool:
        """Whether `state.save` and `state.restore` should work with only these services up."""
        if self._settings.needs is not None:
            return keepers >= self._services.order.lasting.intersection(self._settings.needs)
        alone = self.saves_while_down and self._services.order.lasting <= {"app"}
        return (bool(keepers) or alone) and self._data.commands.named_services <= keepers

    def has_memory(self) -> bool:
        """Whether some service may remember what a restore in place would not undo."""
        if self._settings.between_tests is not None:
            return self._settings.between_tests == "restart"
        hooked = {self._control.service} if self._control.drops_memory else set()
        ours = self._services.order.lasting - self._services.order.foreign
        return bool(ours - hooked) and bool(ours - hooked - self.keepers())

    def note_rest(self, copy: object, *, page_is_open: bool) -> None:
        """The app has this copy's data now. A window's bridge carries calls that nothing shows."""
        self._rest = None
        if self.has_memory() and not (self._services.desktop and page_is_open):
            traffic = self._services.traffic()
            versions = self._data.versions(self._data.home.survey())
            latest = max((stamp.changed for each in versions.values() for stamp in each), default=0)
            if self._data.home.tick_past(latest) > latest:
                self._rest = _Rest(copy, self._touches(), versions, traffic, time.monotonic())

    def _touches(self) -> tuple[str, int]:
        return self._services.boot, self._services.touches

    def has_rested(
        self, copy: object, survey: Survey | None = None, *, within: float = math.inf
    ) -> bool:
        """Whether nothing can have changed since the app had this copy's data, so long ago."""
        rest = self._rest
        return (
            rest is not None
            and time.monotonic() - rest.began < within
            and (rest.copy, rest.touches) == (copy, self._touches())
            and rest.traffic.has_been_silent()
            and rest.versions == self._data.versions(survey or self._data.home.survey())
        )

    def has_heard_only_goodbyes(self) -> bool:
        """After `has_rested`, whether the pages sent nothing as they left, such as a beacon."""
        return self._rest is not None and self._rest.traffic.has_been_silent(but_for_goodbyes=True)

    def in_place(self, copy: Copy, *, has_rested: bool) -> bool:
        """Restore while the app runs, if that is enough. Return whether it was."""
        data, self._rest = self._data, None
        if not self._runner.is_as_started:
            return False
        if not has_rested and self.has_memory():
            self._advise(_FASTER)
            return False
        changes = data.files.changes(copy, survey := data.home.survey())
        if data.need_a_stop(copy, changes, survey):
            return False
        if self._services.order.foreign and not self._control.drops_memory:
            self._advise(_NOT_OURS)
        try:
            data.put_databases(copy)
        except RuinedError:
            return False
        tree.apply(data.home, changes)
        data.put_command(copy)
        if copy.record.control:
            self._call_hooks(copy, data.home.survey() if changes else survey)
        return True

    def _call_hooks(self, copy: Copy, survey: Survey) -> None:
        """The hooks come last, to drop caches of all the rest.

        But `before_restore` lets background work end, and what that wrote must be undone too.
        """
        data = self._data
        before = data.versions(survey, of_control=False)
        data.put_control(copy)
        after = data.versions(survey := data.home.survey(), of_control=False)
        if before != after and not data.files.are_logs(
            {name for name, _ in before.items() ^ after.items()}
        ):
            data.put_databases(copy)
            data.files.put_beside_app(copy, survey)
            data.put_control(copy)

    def restart_on(self, copy: Copy) -> None:
        """Restart the app on a copy that was made while it ran, and end with that copy's data."""
        data = self._data
        self._stop_and_put(
            copy, copy, on_failure=lambda: self._runner.resume(data.migrations.readable())
        )
        survey, schemas = self._runner.resume(saved := data.schemas(copy))
        self._view.leave()
        if found := additions(saved, schemas):
            raise UiqaError(
                f"the state {copy.folder.name!r} is from another schema. The app was restarted on "
                f"its data, and has migrated it: {some(found)}. If that is right, save it again"
            )
        data.put_databases(copy)
        data.files.put_beside_app(copy, survey)
        data.put_command(copy)
        data.put_control(copy)

    def start_again(self, prepared: Copy, started: Copy) -> None:
        """Repeat the first start from `prepared`, the data that it had. It ended with `started`."""
        is_exact = self._stop_and_put(prepared, started, on_failure=lambda: None)
        self._runner.resume(None)
        if not is_exact:
            self._data.put_command(started)
        if self._data.control_has_more(started, prepared):
            self._data.put_control(started)

    def _stop_and_put(self, base: Copy, running: Copy, on_failure: Callable[[], object]) -> bool:
        """Return whether the store of `state.save` is sure to need no more.

        The app may read a store as it starts, so each must be back before that. One that may need
        a service is restored while all still run.
        """
        data, keepers = self._data, self.keepers()
        works = self.commands_work_with(keepers)
        if self._services.are_running:
            if not works:
                data.put_command(running)
            if data.control_has_more(running, base):
                data.put_control(running)
        self._runner.stop(keep_page=True, spare=keepers)
        try:
            data.put_while_stopped(base)
        except (UiqaError, OSError):
            on_failure()
            raise
        if not data.commands.named_services <= keepers:
            return False
        if base is not running and base.dump_covers(running):
            return data.try_command(base) and works
        data.try_command(running)
        if base is not running:
            data.try_command(base)
        return False
