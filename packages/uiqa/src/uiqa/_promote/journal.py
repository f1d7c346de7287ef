"""The steps of a run that succeeded, each as the code that would repeat it."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, quote_plus

from playwright.sync_api import Page

# Anything shorter would be found inside ordinary words, and is hidden only where it was typed.
_SHORTEST_SECRET = 4


@dataclass(frozen=True)
class Step:
    code: str
    acts: bool = True
    """Whether earlier events are old ones after it."""
    needs_mark: bool = False
    """Whether it is an action that a spec's event log would not know of."""
    waits: bool = False
    asserts: bool = False
    files: tuple[Path, ...] = ()
    """The arguments of `code`, which are written once the spec's place is known."""


class Journal:
    def __init__(self) -> None:
        self.secrets: dict[str, str] = {}
        """The values that came from the environment, by variable."""
        self.passwords: dict[str, str] = {}
        """What was typed into password fields, by the variable that a spec will read."""
        self.begin(None)

    def begin(self, page: Page | None) -> None:
        """Forget the steps so far. `page` is the tab on which the next ones begin."""
        self.steps: list[Step] = []
        self.saved_states: set[str] = set()
        self.needed_states: set[str] = set()
        self.is_partial = False
        self._page = page

    def add(self, code: str, **traits: Any) -> None:
        self.steps.append(Step(code, **traits))

    def follow(self, page: Page) -> None:
        """Note a change of tab, whether it was asked for or the last one closed."""
        if self._page is not None and page is not self._page:
            number = page.context.pages.index(page) + 1
            self.add(f"uiqa_page = uiqa_app.switch_tab({number})", acts=False)
        self._page = page

    def withdraw_dialog(self) -> None:
        """An answer that was never used has been replaced."""
        for index in reversed(range(len(self.steps))):
            if self.steps[index].code.startswith("uiqa_page.once("):
                del self.steps[index]
                return

    def name_password(self, text: str) -> str:
        for name, known in self.passwords.items():
            if known == text:
                return name
        name = "UIQA_PASSWORD" + (f"_{len(self.passwords) + 1}" if self.passwords else "")
        self.passwords[name] = text
        return name

    @staticmethod
    def hidden(secrets: dict[str, str]) -> dict[str, str]:
        return {value: name for name, value in secrets.items() if len(value) >= _SHORTEST_SECRET}

    def redacted(self, output: Any, *, passwords: bool = False) -> Any:
        """A snapshot shows what was typed, even into a password field.

        A password that was on a command line is known to the caller, and is often a word that
        the page has for other reasons, so it is hidden only where that is asked for.
        """
        secrets = self.hidden(self.passwords | self.secrets if passwords else self.secrets)
        names = {form: name for value, name in secrets.items() for form in _spellings(value)}
        if not names:
            return output
        pattern = re.compile("|".join(map(re.escape, sorted(names, key=len, reverse=True))))

        def hide(part: Any) -> Any:
            if isinstance(part, dict):
                return {key: hide(value) for key, value in part.items()}
            if isinstance(part, list | tuple):
                return list(map(hide, part))
            if isinstance(part, str):
                return pattern.sub(lambda found: f"${names[found[0]]}", part)
            return part

        return hide(output)


def _spellings(secret: str) -> set[str]:
    """As a snapshot, JSON, Python, a form and `encodeURIComponent` would each write it."""
    forms = {quote_plus(secret, "*").replace("~", "%7E"), quote(secret, "!'()*")}
    for text in (secret, " ".join(secret.split())):
        quoted = json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text)
        forms |= {text, *(each[1:-1] for each in quoted)}
    return {form for form in forms if len(form) >= _SHORTEST_SECRET}
