"""Choosing the channel on which to hand a page an event. No I/O.

A channel is an open WebSocket, event stream or bridge, as a script in the page describes it.
"""

from collections.abc import Collection, Iterable
from typing import Any

from uiqa._errors import UiqaError

Channel = dict[str, Any]


def likely(
    channels: list[Channel], name: str, via: str | None, carried_by: Collection[str] = ()
) -> list[Channel]:
    """Those that suit an event best. `carried_by` has the URLs on which it has come before."""
    asked = [c for c in channels if via in (None, c["kind"]) or via in c["url"]]
    hearing = [c for c in asked if c["url"] in carried_by or name in (c["types"] or ())]
    # A subscriber hears only the names that it was given.
    return hearing or [c for c in asked if not (c["kind"] == "bridge" and c["types"])]


def are_one(channels: list[Channel]) -> bool:
    """Several connections to the same address leave no doubt."""
    return len({channel["url"] for channel in channels}) == 1


def listed(descriptions: Iterable[str]) -> str:
    return "".join(f"\n  {each}" for each in descriptions)


def ambiguous(descriptions: Iterable[str]) -> UiqaError:
    choices = listed(descriptions)
    return UiqaError(f"use via to name one channel, by its kind or a part of its URL:{choices}")
