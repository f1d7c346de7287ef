"""The app's beginning: starting it on a new home, and coming back there for the next test.

Copies are made at up to three moments of the first start:

- found: the stores outside the home, before anything has written to them.
- prepared: all the data, after the one-shot services and before the others start.
- started: the data once the app is ready.

Starting from `prepared` repeats the first start exactly, whatever the app writes as it starts.
`started` serves a restore in place, and the stores that can be reached only while the app runs.
"""

import contextlib
from dataclasses import dataclass, field

from uiqa._common.folders import remove
from uiqa._config import Config
from uiqa._errors import UiqaError
from uiqa._instance.rewind import Rewinder
from uiqa._instance.runner import Runner
from uiqa._instance.view import View
from uiqa._services.services import Services
from uiqa._stores import seeds
from uiqa._stores.copies import Copy
from uiqa._stores.data import Data


@dataclass
class Beginning:
    _config: Config
    _services: Services
    _data: Data
    _runner: Runner
    _rewinder: Rewinder
    _view: View
    _for_tests: bool
    _found: Copy | None = None
    _found_works: bool = False
    """Whether its dump was made with the services that it needs, so that it can be trusted."""
    _found_is_whole: bool = False
    """Whether its dump is all that it takes to reset the store of `state.save`."""
    _prepared: Copy | None = None
    _started: Copy | None = None
    _started_boot: str = ""
    _declared: set[str] = field(default_factory=set)

    def start(self, *, with_browser: bool = False) -> None:
        self._data.claim()
        self._renew_home()
        self._data.migrations.new_epoch()
        self._runner.launch(self._start_services, None, with_browser=with_browser)
        # If it has started on what its first start left, it may have added to that.
        started = self._started
        if (
            started
            and self._needs_running_app(started)
            and not self._data.dump_differences(started)
        ):
            self._put_through_app(started)
        self._note_start()

    def _renew_home(self) -> None:
        home, servers = self._services.home, self._data.servers
        self._data.generation += 1
        remove(new := home.with_name("new-home"))  # So that a stale seed costs nothing.
        if self._config.app.seed:
            self._view.seeded = seeds.plant(self._config, self._config.app.seed, new, servers)
        else:
            new.mkdir()
            servers.restore(None, may_disconnect=True)
        remove(home)
        new.rename(home)

    def _start_services(self) -> None:
        services, order, rewinder = self._services, self._services.order, self._rewinder
        first = order.with_needs(self._config.state.needs or ())
        services.start(first, is_last=False)
        if self._found is None:
            self._found = self._set_aside(
                "found", self._data.commands.named_services <= first, home=False
            )
            rewinder.saves_while_down = self._found.record.command
            self._found_works = self._found.record.command and rewinder.commands_work_with(first)
        early = first
        if self._for_tests and self._config.state.between_tests != "restart":
            services.start((early := first | order.before_pause) - first, is_last=False)
            keepers = rewinder.keepers()
            # What a one-shot service has told any other would be lost in a restart without it.
            if self._prepared is None and early & order.lasting <= keepers:
                self._prepared = self._set_aside("prepared", rewinder.commands_work_with(keepers))
        services.start(order.all - early)

    def _set_aside(self, name: str, with_command: bool, *, home: bool = True) -> Copy:
        if with_command and self._data.commands.exist:
            with contextlib.suppress(UiqaError):  # It needs a service, or the app makes the store.
                return self._data.set_aside(name, home=home, control=False)
        return self._data.set_aside(name, home=home, control=False, command=False)

    def _note_start(self) -> None:
        data, rewinder = self._data, self._rewinder
        if self._for_tests:
            in_place = not rewinder.has_memory()
            if in_place or self._started is None:
                self._started = data.set_aside("started", home=in_place)
            self._started_boot, self._declared = self._services.boot, set(data.migrations.declared)
            rewinder.note_rest(self, page_is_open=False)
        elif data.commands.exist or data.databases.has_unlisted:
            with contextlib.suppress(UiqaError):  # The app may make its store on first use.
                self._started = data.set_aside("started", home=False)
        found, started = self._found, self._started
        self._found_is_whole = not data.commands.exist or bool(
            found and self._found_works and (started is None or found.dump_covers(started))
        )

    def require_way_back(self) -> None:
        if self._found and not (self._started or self._found_is_whole):
            raise UiqaError(
                "state.save failed when the app had started, so there is no copy of its store to "
                "go back to. Have the command work then, and start again with `uiqa up`"
            )

    def reset(self) -> None:
        """Give the next test what the first one had."""
        data, rewinder, started = self._data, self._rewinder, self._started
        assert started is not None
        if self._config.state.between_tests != "restart":
            has_rested = rewinder.has_rested(self)
            # After a restart, a file such as a token is no longer that of the copy.
            if self._started_boot == self._services.boot and rewinder.in_place(
                started, has_rested=has_rested
            ):
                data.migrations.declared = set(self._declared)
                rewinder.note_rest(self, page_is_open=False)
                return
        if self._prepared:
            rewinder.start_again(self._prepared, started)
            self._note_start()
        else:
            self.give_back(keep_page=False)
            self.start()

    def give_back(self, *, keep_page: bool) -> None:
        """Stop the app, and leave the stores outside the home as they were found."""
        data, services, found = self._data, self._services, self._found
        try:
            if found is None:
                return
            if self._started and self._needs_running_app(self._started):
                self._view.leave()
                with contextlib.suppress(UiqaError):  # What keeps it from starting may be the home.
                    if not services.are_running:
                        self._runner.stop(keep_page=keep_page)
                        self._runner.resume(data.migrations.readable())
                if services.are_running:
                    self._put_through_app(self._started)
            needed = (
                services.order.with_needs(self._config.state.needs or ()) & services.order.lasting
            )
            self._runner.stop(keep_page=keep_page, spare=needed & services.running())
            data.put_while_stopped(found)
            if found.record.command and self._found_is_whole:
                services.start(needed, is_last=False)
                data.put_command(found)
            else:
                data.try_command(found)
        finally:
            self._runner.stop(keep_page=keep_page)

    def _needs_running_app(self, started: Copy) -> bool:
        return not self._found_is_whole or self._control_reaches_outside(started)

    def _control_reaches_outside(self, started: Copy) -> bool:
        return self._data.databases.has_unlisted or self._data.control_has_more(started, started)

    def _put_through_app(self, started: Copy) -> None:
        if not self._found_is_whole:
            self._data.put_command(started)
        if self._control_reaches_outside(started):
            self._data.put_control(started)
