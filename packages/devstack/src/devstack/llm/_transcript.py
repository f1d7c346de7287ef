"""The conversation, written out for the report of a failed test."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from devstack.llm._replies import Content
from devstack.llm._requests import SeenRequest, View

_LONGEST = 600
_MOST_EXCHANGES = 30


@dataclass
class Exchange:
    request: SeenRequest
    view: View
    reply: Content | None = None


def transcript(exchanges: Sequence[Exchange]) -> str:
    """Show each request and its reply. What a request repeats of an earlier one is left out."""
    if not exchanges:
        return "No request for a reply has reached the script."
    first = max(0, len(exchanges) - _MOST_EXCHANGES)
    lines = [f"({first} earlier requests are left out)"] if first else []
    shown: dict[int, View] = {}
    for number, exchange in enumerate(exchanges[first:], first + 1):
        lines += _lines(number, exchange, shown)
        shown[number] = exchange.view
    return "\n".join(lines)


def _lines(number: int, exchange: Exchange, shown: dict[int, View]) -> Iterator[str]:
    request, view = exchange.request, exchange.view
    heading = f"request {number}: {request.path}, model {request.get('model')!r}"
    known, earlier = max(
        (
            (len(old.turns), old_number)
            for old_number, old in shown.items()
            if 0 < len(old.turns) < len(view.turns) and old.turns == view.turns[: len(old.turns)]
        ),
        default=(0, None),
    )
    yield heading if earlier is None else f"{heading}, continues request {earlier}"
    if view.tools and (earlier is None or view.tools != shown[earlier].tools):
        yield _line("tools", ", ".join(view.tools))
    yield from (_line(*turn) for turn in view.turns[known:])
    yield _line("=> reply", str(exchange.reply or "none yet"))


def _line(label: str, text: str) -> str:
    return f"  {label:<10}{textwrap.indent(shorten(text), ' ' * 12).lstrip()}"


def shorten(text: str) -> str:
    if len(text) <= _LONGEST:
        return text
    half = _LONGEST // 2
    return f"{text[:half]} [{len(text) - _LONGEST} more characters] {text[-half:]}"
