"""Letting the proof's own app have what it would share with the running one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from playwright.sync_api import Error, Page

from uiqa._errors import UiqaError
from uiqa._instance.instance import Instance
from uiqa._stores.copies import Copy


class Room:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    @contextmanager
    def lent(self) -> Iterator[dict[str, str]]:
        """The proof may need our fixed ports, and shared data as it was before we started.

        Give the variables to add to the proof's environment.
        """
        instance, data = self._instance, self._instance.data
        with ExitStack() as afterwards:
            if data.is_shared or instance.services.has_fixed_port:
                present = data.set_aside("present")
                if not instance.engine.outlives_app:  # A window's storage goes with the app.
                    with suppress(UiqaError):
                        present.record.browser = instance.view.capture()
                addresses = {page: page.url for page in instance.tabs.pages}
                afterwards.callback(self._come_back, present, addresses)
                instance.beginning.give_back(keep_page=True)
            yield data.claims.lent()

    def _come_back(self, present: Copy, addresses: dict[Page, str]) -> None:
        instance = self._instance
        instance.rewinder.restart_on(present)
        if instance.tabs.is_open:
            instance.tabs.forget_cache()
        instance.view.begin(present.record.browser)
        with instance.tabs.network.online():
            for page, url in addresses.items():
                if page.url == "about:blank" != url:
                    with suppress(Error):  # It has closed, or its address no longer loads.
                        page.goto(url)
