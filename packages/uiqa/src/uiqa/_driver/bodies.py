"""The bodies of requests and responses, as text that is safe to print. No I/O."""

import re
from html.parser import HTMLParser
from typing import NamedTuple

MOST_KEPT = 1 << 16
_TEXT = re.compile(r"^$|^text/|json|xml|script|form|graphql|yaml")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NO_NEWS = {"button", "footer", "nav", "noscript", "script", "select", "style", "svg", "template"}
_INLINE = {"a", "b", "code", "em", "i", "small", "span", "strong"}


class Body(NamedTuple):
    text: str = ""
    remark: str = ""
    """Why the text is not all of it."""


def kind_of(headers: dict[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def is_text(kind: str) -> bool:
    return bool(_TEXT.search(kind)) and "openxml" not in kind


def of_bytes(data: bytes, kind: str) -> Body:
    if data and not is_text(kind):
        return Body(remark=f"{len(data):,} bytes of {kind}")
    text = data[:MOST_KEPT].decode(errors="replace")
    if len(data) > MOST_KEPT:
        return Body(text + "…", f"only the start of its {len(data):,} bytes was kept")
    return Body(text)


def printable(text: str) -> str:
    return _CONTROLS.sub("\ufffd", text.replace("\r\n", "\n"))


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"


def gist(html: str) -> str:
    """What an error page says: its title, and its text from the main part or first heading on."""
    reader = _Reader()
    try:
        reader.feed(html)
    except AssertionError:  # The parser's way to refuse a declaration such as `<![x`.
        return html
    start = reader.starts.get("main", reader.starts.get("h1", 0))
    blocks = (" ".join(block.split()) for block in [reader.title, *reader.blocks[start:]])
    return " | ".join(dict.fromkeys(filter(None, blocks)))


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.blocks = [""]
        self.starts: dict[str, int] = {}
        """The block at which each kind of element first appears."""
        self._inside = ""

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if not self._inside and tag not in _INLINE:
            self.starts.setdefault(tag, len(self.blocks))
            self.blocks.append("")
            self._inside = tag if tag in _NO_NEWS or tag == "title" else ""

    def handle_endtag(self, tag: str) -> None:
        if tag == self._inside:
            self._inside = ""
        elif tag not in _INLINE:
            self.blocks.append("")

    def handle_data(self, data: str) -> None:
        if self._inside == "title":
            self.title += data
        elif not self._inside:
            self.blocks[-1] += data
