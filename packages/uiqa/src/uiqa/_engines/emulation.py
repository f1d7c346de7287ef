"""The device, place and permissions that `[browser]` asks for, as options of a browser context."""

import difflib
import zoneinfo
from collections.abc import Collection, Mapping
from typing import Any

from playwright.sync_api import BrowserContext, Error

from uiqa._config import BrowserSettings
from uiqa._errors import UiqaError

_KEYS = ("device", "locale", "timezone", "color_scheme", "permissions", "geolocation")
_VIEWPORT = {"width": 1280, "height": 800}
_PERMISSIONS = """accelerometer ambient-light-sensor background-sync camera clipboard-read
    clipboard-write geolocation gyroscope local-fonts local-network-access magnetometer microphone
    midi midi-sysex notifications payment-handler persistent-storage push screen-wake-lock
    storage-access""".split()  # noqa: SIM905


def refuse_in_window(settings: BrowserSettings) -> None:
    if given := [f"browser.{key}" for key in _KEYS if getattr(settings, key)]:
        raise UiqaError(
            f"{', '.join(given)}: uiqa cannot set that in the app's own window (app.window). "
            "Have the app set it, as with TZ or LANGUAGE in app.env, or drive its page in a browser"
        )


def context_options(
    settings: BrowserSettings, engine: str, devices: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    options: dict[str, Any] = {"viewport": _VIEWPORT}
    if settings.device is not None:
        _require_known("device", settings.device, devices, "Pixel 7")
        options = {**devices[settings.device]}
        del options["default_browser_type"]
        if engine == "firefox" and (options["is_mobile"] or options["has_touch"]):
            raise UiqaError(
                f"browser.device: Firefox cannot act as a phone or a tablet, as {settings.device} "
                'is. Set browser.engine = "chromium", or give only a browser.viewport'
            )
    if settings.viewport:
        options["viewport"] = dict(zip(("width", "height"), settings.viewport, strict=True))
    # A system with no database of time zones leaves the name to the browser.
    if settings.timezone is not None and (zones := zoneinfo.available_timezones()):
        _require_known("timezone", settings.timezone, zones, "Europe/Paris")
    for permission in settings.permissions:
        _require_known("permissions", permission, _PERMISSIONS, "notifications")
    if settings.geolocation:
        place = zip(("latitude", "longitude"), settings.geolocation, strict=True)
        options["geolocation"] = dict(place)
    return options | {
        "locale": settings.locale,
        "timezone_id": settings.timezone,
        "color_scheme": settings.color_scheme,
    }


def grant_permissions(
    context: BrowserContext, settings: BrowserSettings, base_url: str, browser: str
) -> None:
    implied = ["geolocation"] if settings.geolocation else []
    for permission in dict.fromkeys([*settings.permissions, *implied]):
        try:
            # A stock Firefox would keep quiet about one that it lacks, unless an origin is named.
            context.grant_permissions([permission], origin=base_url)
            context.grant_permissions([permission])
        except Error:
            raise UiqaError(f"browser.permissions: {browser} cannot grant {permission!r}") from None


def _require_known(key: str, name: str, known: Collection[str], example: str) -> None:
    if name in known:
        return
    folded = {each.casefold(): each for each in sorted(known)}
    close = difflib.get_close_matches(name.casefold(), folded, 3)
    close += [each for each in folded if name and name.casefold() in each]
    names = " or ".join(repr(folded[each]) for each in list(dict.fromkeys(close))[:3])
    hint = f"Did you mean {names}?" if names else f"Give a name such as {example!r}"
    raise UiqaError(f"browser.{key}: {name!r} is not known. {hint}")
