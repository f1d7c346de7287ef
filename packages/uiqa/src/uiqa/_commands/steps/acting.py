"""The steps that see the page or act on it. Each method is the command of its name."""

import re
import shlex
import time
from pathlib import Path
from typing import Any

from playwright.sync_api import Error, Locator, Page, expect

from uiqa._driver.aftermath import Aftermath
from uiqa._driver.targets import MISTAKE, Targets, advised
from uiqa._errors import CheckError, UiqaError
from uiqa._instance import scripts as _scripts
from uiqa._instance.instance import App
from uiqa._promote.journal import Journal
from uiqa._promote.source import call
from uiqa._protocol.request import Caller, Result, plain, to_json

_LONGEST_LINE = 500
_ASSERTIONS = {
    "text": "to_contain_text",
    "value": "to_have_value",
    "count": "to_have_count",
    "checked": "to_be_checked",
    "unchecked": "not_to_be_checked",
    "enabled": "to_be_enabled",
    "disabled": "to_be_disabled",
    "focused": "to_be_focused",
    "url": "to_have_url",
    "title": "to_have_title",
}


class PageSteps:
    def __init__(self, app: App, journal: Journal, aftermath: Aftermath) -> None:
        self._app = app
        self._journal = journal
        self._aftermath = aftermath
        self._targets = Targets()

    @property
    def _page(self) -> Page:
        page = self._app.page
        self._journal.follow(page)
        return page

    def snapshot(self, _: Caller, target: str | None, depth: int | None, limit: int) -> Result:
        lines = self._targets.snapshot(self._page, target, depth).splitlines()
        shown = [
            line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 80]}…{line[-80:]}"
            for line in lines[:limit]
        ]
        tree, omitted = "\n".join(shown), len(lines) - len(shown)
        more = (
            f"\n... {omitted} more lines. Scope it (`uiqa snapshot REF`), or use --depth or --limit"
        )
        data = {"url": self._page.url, "snapshot": tree, "omitted": omitted}
        return Result((tree or "(the page is empty)") + more * bool(omitted), data)

    def screenshot(
        self, caller: Caller, file: str | None, target: str | None, full_page: bool, screen: bool
    ) -> Result:
        path = caller.cwd / file if file else self._app._services.folder / "screenshot.png"
        if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise UiqaError(f"{file} must end in .png or .jpg. For one element, use --of")
        if screen:
            if (desktop := self._app._services.desktop) is None:
                raise UiqaError("--screen needs a private display: set app.window or app.display")
            if target or full_page or path.suffix.lower() != ".png":
                raise UiqaError("--screen saves a .png, and takes neither --of nor --full-page")
            desktop.screenshot(path)
        elif target is None:
            self._page.screenshot(path=path, full_page=full_page)
        else:
            with self._targets.acting_on(self._page, target, reach=None) as found:
                found.locator.screenshot(path=path)
        return Result(str(path), {"file": str(path)})

    def goto(self, _: Caller, url: str) -> Result:
        self._app.goto(self._app._services.fill("the URL", url))
        self._journal.add(call("uiqa_app.goto", self._app._services.fill("the URL", url)))
        return Result(f"opened {self._page.title()!r}", {"url": self._page.url})

    def reload(self, _: Caller) -> Result:
        self._app.reload()
        self._journal.add("uiqa_app.reload()")
        return Result("reloaded", {"url": self._page.url})

    def tab(self, _: Caller, number: int | None) -> Result:
        if number is not None:
            self._app.switch_tab(number)
        current = self._page
        tabs = [{"url": p.url, "current": p is current} for p in current.context.pages]
        lines = [f"{'*' if t['current'] else ' '} {n} {t['url']}" for n, t in enumerate(tabs, 1)]
        return Result("\n".join(lines), {"tabs": tabs})

    def _act(self, text: str, reach: str | None, method: str, *args: Any, **options: Any) -> Result:
        with self._targets.acting_on(self._page, text, reach=reach) as target:
            self._app.events.mark()
            getattr(target.locator, method)(*args, **options)
        self._journal.add(call(f"uiqa_page.{target.code}.{method}", *args, **options))
        return Result(f"{method}: {target.code}", {"locator": target.code})

    def click(self, _: Caller, target: str, double: bool, right: bool) -> Result:
        options = {"button": "right"} if right else {}
        return self._act(target, "pointer", "dblclick" if double else "click", **options)

    def hover(self, _: Caller, target: str) -> Result:
        return self._act(target, "pointer", "hover")

    def fill(self, caller: Caller, target: str, text: str | None, env: str | None) -> Result:
        if (text is None) == (env is None):
            raise UiqaError("give either the text or --env VAR")
        if env is not None:
            if env not in caller.env:
                raise UiqaError(f"--env: {env} is not set")
            text = caller.env[env]
            self._journal.secrets[env] = text
        assert text is not None
        with self._targets.acting_on(self._page, target, reach="keys") as found:
            if env is None and text and found.is_password:
                env = self._journal.name_password(text)
            self._app.events.mark()
            found.locator.fill(text)
        value = repr(text) if env is None else f"os.environ[{env!r}]"
        self._journal.add(f"uiqa_page.{found.code}.fill({value})")
        return Result(f"fill: {found.code}", {"locator": found.code})

    def press(self, _: Caller, target: str | None, key: str) -> Result:
        if target is not None:
            return self._act(target, "keys", "press", key)
        self._app.events.mark()
        self._page.keyboard.press(key)
        self._journal.add(call("uiqa_page.keyboard.press", key))
        return Result(f"press: {key}")

    def select(self, _: Caller, target: str, options: list[str]) -> Result:
        chosen = options if options[1:] else options[0]
        try:
            return self._act(target, "keys", "select_option", chosen)
        except Error as error:
            if "not a <select>" not in error.message:
                raise
            option = shlex.quote(f"role=option[name={to_json(options[0])}]")
            raise CheckError(f"{target} is not a <select>. Click it, and then {option}") from None

    def upload(self, caller: Caller, target: str, files: list[str]) -> Result:
        paths = [(caller.cwd / self._app._services.fill("a file", f)).resolve() for f in files]
        if missing := [path for path in paths if not path.exists()]:
            raise UiqaError(f"there is no file {missing[0]}")
        page = self._page
        with self._targets.acting_on(page, target, reach=None) as found:
            is_field = found.locator.evaluate("(e) => (e.control ?? e).type === 'file'")
            self._app.events.mark()
            if is_field:
                found.locator.set_input_files(paths)
                code = f"uiqa_page.{found.code}.set_input_files"
            else:  # A button that opens the chooser of a hidden field.
                with (
                    self._targets.acting_on(page, target, reach="pointer"),
                    page.expect_file_chooser() as chooser,
                ):
                    found.locator.click()
                chooser.value.set_files(paths)
                code = (
                    "with uiqa_page.expect_file_chooser() as chooser:\n"
                    f"    uiqa_page.{found.code}.click()\nchooser.value.set_files"
                )
        self._journal.add(code, files=tuple(map(Path, paths)))
        return Result(f"upload: {found.code}", {"locator": found.code})

    def eval(self, _: Caller, expression: str, timeout: float | None) -> Result:
        self._app.events.mark()
        value = plain(_scripts.evaluate(self._page, expression, timeout or self._timeout))
        self._journal.add(call("uiqa_page.evaluate", expression), needs_mark=True)
        return Result(to_json(value, indent=2), {"value": value})

    def dialog(self, _: Caller, answer: str, text: str | None) -> Result:
        if self._aftermath.next_dialog is not None:
            self._journal.withdraw_dialog()
        self._aftermath.next_dialog = answer == "accept", text
        handler = call(f"dialog.{answer}", *([text] if text and answer == "accept" else []))
        self._journal.add(f"uiqa_page.once('dialog', lambda dialog: {handler})", acts=False)
        return Result(f"will {answer} the next dialog")

    def viewport(self, _: Caller, size: str) -> Result:
        if not (parsed := re.fullmatch(r"([1-9]\d{0,3})[xX×]([1-9]\d{0,3})", size)):  # noqa: RUF001
            raise UiqaError(f"{size!r} is not a size such as 390x844")
        width, height = map(int, parsed.groups())
        self._page.set_viewport_size({"width": width, "height": height})
        sides = {"width": width, "height": height}
        self._journal.add(call("uiqa_page.set_viewport_size", sides), acts=False)
        return Result(f"viewport: {width}x{height}", sides)

    @property
    def _timeout(self) -> float:
        return self._app._config.browser.timeout

    def expect(self, _: Caller, target: str | None, timeout: float | None, **wanted: Any) -> Result:
        checks = {
            k: value for k, value in wanted.items() if value is not None and value is not False
        }
        if bool(target) == bool(checks.keys() & {"url", "title"}):
            raise UiqaError("give a ref or a selector, or else --url or --title")
        if "text" in checks and not checks["text"].strip():
            raise UiqaError("--text is empty, which every element would pass")
        if str(checks.get("url")).startswith("/"):
            checks["url"] = self._app.url + checks["url"]
        began, page = time.monotonic(), self._page
        found = self._targets.find(page, target) if target else None
        if target and ("hidden" in checks or checks.get("count") == 0):
            self._targets.refuse_words(page, target)
        subject = found.locator if found else page
        passed = []
        for check, value in (checks or {"visible": True}).items():
            left = max((timeout or self._timeout) - (time.monotonic() - began), 0.1) * 1000
            args = [] if value is True else [value]
            if isinstance(subject, Locator) and check in ("visible", "hidden"):
                passed.append((_expect_visibility(subject, check, left), f"to_be_{check}", args))
            else:
                _checked(subject, _ASSERTIONS[check], *args, timeout=left)
                passed.append(("", _ASSERTIONS[check], args))
        code = f"uiqa_page.{self._targets.renamed(found).code}" if found else "uiqa_page"
        limit = {"timeout": round(timeout * 1000)} if timeout else {}
        lines = [
            call(f"expect({code}{narrowed}).{method}", *args, **limit)
            for narrowed, method, args in passed
        ]
        self._journal.add("\n".join(lines), acts=False, asserts=True)
        return Result("\n".join(f"ok: {line.replace('uiqa_page.', '', 1)}" for line in lines))


def _expect_visibility(locator: Locator, check: str, timeout: float) -> str:
    """Several elements may match: one must show, or none. Return what a spec adds to say that."""
    try:
        _checked(locator.filter(visible=True).first, f"to_be_{check}", timeout=timeout)
    except CheckError:
        waited = f"after {round(timeout / 1000, 1):g} s"
        matched = locator.count()  # This raises if the selector is to blame.
        if check == "hidden":
            raise CheckError(f"it was still visible {waited}") from None
        state = "it matches only what is hidden" if matched else "nothing matches it"
        raise CheckError(f"{state} {waited}") from None
    return ".filter(visible=True).first" if locator.count() > 1 else ""


def _checked(subject: Any, method: str, *args: Any, timeout: float) -> None:
    try:
        getattr(expect(subject), method)(*args, timeout=timeout)
    except AssertionError as error:
        message = str(error).partition("Call log:")[0].strip()
        raise (UiqaError if MISTAKE.search(message) else CheckError)(advised(message)) from None
