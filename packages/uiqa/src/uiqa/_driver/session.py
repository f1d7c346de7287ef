"""What a step works with. Parsing a command line imports this, so it imports nothing itself."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from playwright.sync_api import Page

    from uiqa._api.app import App
    from uiqa._driver.aftermath import Aftermath
    from uiqa._driver.targets import Targets
    from uiqa._instance.instance import Instance
    from uiqa._promote.journal import Journal
    from uiqa._promote.pacing import Pacer
    from uiqa._promote.promoter import Promoter
    from uiqa._protocol.command import Caller


class Session(NamedTuple):
    app: "App"
    """What a promoted spec will have. A step uses it for whatever the spec is to repeat."""
    instance: "Instance"
    targets: "Targets"
    aftermath: "Aftermath"
    journal: "Journal"
    pacer: "Pacer"
    promoter: "Promoter"
    caller: "Caller"

    @property
    def page(self) -> "Page":
        """The current tab. If that has changed, the journal learns of it."""
        page = self.app.page
        self.journal.follow(self.instance.tabs)
        return page

    def follow_tab(self) -> None:
        """For a step that acts on the current tab without asking for `page`."""
        _ = self.page
