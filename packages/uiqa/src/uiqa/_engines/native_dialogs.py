"""Answering a page's dialog in an embedded Chromium, which shows it in a window of its own.

While that window is open, Qt reads nothing from the debugger, and Playwright's answer would wait
for ever. So the dialog is answered as a person would answer it, with the keyboard.
"""

import time
from collections.abc import Callable

from playwright.sync_api import Dialog, Page

from uiqa._services.desktop import Desktop

_APPEARS_WITHIN = 3


def install(page: Page, desktop: Desktop) -> None:
    own = set(desktop.windows())

    def answer(key: str, text: str | None, otherwise: Callable[[], None]) -> None:
        deadline = time.monotonic() + _APPEARS_WITHIN
        while not (new := desktop.windows().keys() - own) and time.monotonic() < deadline:
            page.wait_for_timeout(10)
        if not new:
            return otherwise()
        desktop.xdotool("windowfocus", "--sync", max(new, key=int))
        if text is not None:
            desktop.xdotool("key", "BackSpace", "type", "--", text)  # The default is selected.
        desktop.xdotool("key", key)

    def on_dialog(dialog: Dialog) -> None:
        def accept(prompt_text: str | None = None) -> None:
            text = prompt_text if dialog.type == "prompt" else None
            answer("Return", text, lambda: Dialog.accept(dialog, prompt_text))

        def dismiss() -> None:
            answer("Escape", None, lambda: Dialog.dismiss(dialog))

        vars(dialog).update(accept=accept, dismiss=dismiss)
        listeners = [each._impl_obj.listeners("dialog") for each in (page, page.context)]
        if sum(map(len, listeners)) == 1:  # Do as Playwright would have done without this one.
            accept() if dialog.type == "beforeunload" else dismiss()

    page.context.on("dialog", on_dialog)
