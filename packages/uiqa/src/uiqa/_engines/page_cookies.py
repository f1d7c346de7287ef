"""A context's cookie methods, for an embedded Chromium that answers only a page's own session."""

from collections.abc import Sequence
from typing import Any

from playwright.sync_api import Page

from uiqa._errors import UiqaError

_FIELDS = ("name", "value", "domain", "path", "expires", "httpOnly", "secure", "sameSite")


def install(page: Page) -> None:
    def send(method: str, **parameters: Any) -> Any:
        session = page.context.new_cdp_session(page)
        try:
            return session.send(f"Network.{method}", parameters)
        finally:
            session.detach()

    def cookies(urls: str | Sequence[str] | None = None) -> list[dict[str, Any]]:
        if urls:
            found = send("getCookies", urls=[urls] if isinstance(urls, str) else list(urls))
        else:
            found = send("getAllCookies")
        return [{key: each.get(key, "Lax") for key in _FIELDS} for each in found["cookies"]]

    def add_cookies(cookies: Sequence[dict[str, Any]]) -> None:
        send("setCookies", cookies=list(cookies))

    def clear_cookies(**filters: Any) -> None:
        if filters:
            raise UiqaError("in an embedded Chromium, cookies can only be cleared all together")
        send("clearBrowserCookies")

    vars(page.context).update(cookies=cookies, add_cookies=add_cookies, clear_cookies=clear_cookies)
