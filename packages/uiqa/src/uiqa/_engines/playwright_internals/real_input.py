"""Real mouse and key events for a WebKitGTK window, where Playwright's own are synthetic."""

from importlib.resources import files
from typing import Any

from playwright.sync_api import Page

from uiqa._errors import UiqaError
from uiqa._services.desktop import Desktop

_SCRIPT = files(__package__).joinpath("real_input.js").read_text("utf-8")

# The other named keys, such as Tab, Home and F5, are called the same in X.
_KEYSYMS = {
    **{f"Arrow{side}": side for side in ("Down", "Left", "Right", "Up")},
    "Alt": "Alt_L",
    "Backspace": "BackSpace",
    "CapsLock": "Caps_Lock",
    "ContextMenu": "Menu",
    "Control": "Control_L",
    "Enter": "Return",
    "Meta": "Super_L",
    "PageDown": "Next",
    "PageUp": "Prior",
    "Shift": "Shift_L",
}


def install(page: Page, desktop: Desktop) -> None:
    context = page.context
    context.expose_function("__uiqaInput", lambda *action: desktop.xdotool(*_arguments(*action)))
    context.add_init_script(_SCRIPT)
    page.evaluate(_SCRIPT)
    # With no window manager, nothing else gives the window the keyboard.
    size = page.evaluate("`${outerWidth}x${outerHeight}`")
    for window in (each for each, its in desktop.windows().items() if its == size):
        desktop.xdotool("windowfocus", window)


def _arguments(action: str, first: Any, second: Any = None) -> list[str]:
    """The page calls this, so what it passes becomes a number or a key's name, and no command."""
    if action == "move":
        return ["mousemove", "--", str(int(first)), str(int(second))]
    if action in ("mousedown", "mouseup"):
        return [action, str(int(first) + 1)]
    if action in ("key", "keydown", "keyup") and (len(first) == 1 or first.isalnum()):
        keysym = f"U{ord(first):04X}" if len(first) == 1 else _KEYSYMS.get(first, first)
        if not keysym.islower():  # xdotool's commands are, and it would chain them.
            return [action, "--delay", "0", keysym]
    raise UiqaError(f"cannot send {action} {first!r}")
