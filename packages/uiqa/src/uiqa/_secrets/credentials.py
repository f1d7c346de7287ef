"""Credentials that uiqa was never told of, found by their names and their shapes. No I/O.

The patterns also work on a text that has been cut short, and each takes linear time.
"""

import json
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

MASK = "***"
_SHORTEST_ECHO = 8
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_NAME = re.compile(
    r"passw(?:or)?d|pass_?phrase|secret(?!ar)|token(?!i[sz])|[cx]srf|credential|authorization|cookie"
    r"|(?:api|access|private|signing|encryption|license|auth)_?key|sess(?:ion)?_?(?:id|key|data)"
    r"|(?:auth|recovery|backup|reset|verification|security)_?code|code_verifier|card_?number"
    r"|(?<![a-z])(?:pass|passcode|pwd?|pin|[th]?otp|jwt|sid|salt|sig|signature|nonce|cv[cv])(?![a-z])"
    r"|(?<![a-z])(?:auth|session|bearer)$"
)
# Such a last word says something about a credential, as in `token_type` or `password_changed_at`.
_ABOUT = re.compile(r"_(?:at|on|count|date|expires|expiry|in|length|name|time|type|used)$")
_LABELS = ("name", "key")

_KEY = r"(?<![\w.%\[\]-])(?P<name>[\w.%\[\]-]{1,100}+)"
_BEFORE_QUOTED = re.compile(
    rf"""{_KEY}(?:\\?["']|&quot;)?\s{{0,9}}(?:=>|[:=])\s{{0,9}}(?P<quote>\\?["']|&quot;)"""
)
# What stands before a value that has no quotes, and that value.
_UNQUOTED = {
    re.compile(rf"{_KEY}="): re.compile(r"""[^&\s"'<>]+"""),
    re.compile(rf'{_KEY}": ?'): re.compile(r"\d+"),
    # In an object that was logged: Chromium shows its texts without quotes.
    re.compile(rf"(?<=[{{,]) ?{_KEY}: "): re.compile(
        r"""(?!(?:true|false|null|undefined)\b|[\s"'{\[\\]|&quot;)(?:(?!, [\w-]++: )[^}\n])++"""
    ),
    # In an address that is itself a parameter.
    re.compile(r"(?i)%(?:3f|26)(?P<name>(?:[\w.-]|%25){1,100}+)%3d"): re.compile(
        r"""(?:(?!%26)[^&\s"'<>])++"""
    ),
}
_QUOTED = {
    '"': re.compile(r'(?:[^"\\]|\\.)++'),
    "'": re.compile(r"(?:[^'\\]|\\.)++"),
    '\\"': re.compile(r'(?:\\\\(?:\\.|.)|(?!\\").)++'),
    "\\'": re.compile(r"(?:\\\\(?:\\.|.)|(?!\\').)++"),
    "&quot;": re.compile(r"(?:\\.|(?!&quot;).)++"),
}
_TAG = re.compile(r"<(?:input|meta)\b[^<>]*", re.I)
_ATTRIBUTE = re.compile(r"""\s([\w-]++)\s*+=\s*+(?:"([^"]*+)|'([^']*+)|(\S++))""")
_NAMED_VALUES = [
    re.compile(r"<(?P<name>[\w:-]{1,100}+)>(?P<value>[^<]++)"),
    re.compile(  # A part of a multipart form.
        r'; name="(?P<name>[^"\r\n]{1,100}+)"[^\n]{0,500}+\n(?:[^\r\n]++\r\n){0,5}+\r\n'
        r"(?P<value>(?s:(?!\r\n--).)++)"
    ),
]
_SHAPES = re.compile(
    r"\bBearer (?P<bearer>[\w.~+/=-]{8,})"
    r"|(?i:authorization)\W{1,5}Basic (?P<basic>[\w+/=-]+)"
    r"|(?<![\w-])(?P<jwt>eyJ[\w-]{8,}+\.[\w-]++(?:\.[\w-]*+)?)"
    r"|[?&](?:code|key|ticket)=(?P<grant>[\w.%~+/=-]{16,})"
    r"|://[^\s/:@]{0,100}+:(?P<password>[^\s/@]{1,200}+)@"
)


def words_of(name: str) -> str:
    """`X-CSRFToken` gives `x_csrf_token`."""
    return "_".join(_WORD.findall(name)).lower()


def is_credential(name: str) -> bool:
    words = words_of(name)
    return bool(_NAME.search(words)) and not _ABOUT.search(words)


def hides(name: str, value: object) -> bool:
    """Whether a field's value must not be shown. `max_tokens=5` and `has_password=True` may be."""
    if value is None or value == "" or isinstance(value, bool):
        return False
    is_count = isinstance(value, int | float) and words_of(name).endswith(("s", "_id"))
    return is_credential(name) and not is_count


def is_labelled(name: str, fields: dict[str, Any]) -> bool:
    """Whether this is the value of a pair such as `{"name": "password", "value": "x"}`."""
    labels = map(fields.get, _LABELS if name == "value" else ())
    return any(isinstance(label, str) and is_credential(label) for label in labels)


def masked(data: Any) -> Any:
    """A copy of what JSON can hold."""
    if isinstance(data, dict):
        return {
            name: MASK if hides(str(name), value) or is_labelled(name, data) else masked(value)
            for name, value in data.items()
        }
    if isinstance(data, list | tuple):
        return list(map(masked, data))
    return mask(data) if isinstance(data, str) else data


def mask(text: str) -> str:
    """For an address, a form, JSON, HTML, a script or a line of a log."""
    if text.lstrip()[:1] in ("{", "["):
        try:
            data = json.loads(text)
            if (safe := masked(data)) != data:
                return json.dumps(safe, ensure_ascii=False)
        except (ValueError, RecursionError):
            pass
        else:
            return text
    pieces, done = [], 0
    for start, end in sorted(_spans(text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def _spans(text: str) -> Iterable[tuple[int, int]]:
    for before in _BEFORE_QUOTED, *_UNQUOTED:
        done = 0
        for found in before.finditer(text):
            if found.start() >= done and is_credential(unquote(unquote(found["name"]))):
                pattern = _UNQUOTED.get(before) or _QUOTED[found["quote"]]
                if value := pattern.match(text, found.end()):
                    yield value.span()
                    done = value.end()
    for tag in _TAG.finditer(text):
        attributes = {each[1].lower(): each for each in _ATTRIBUTE.finditer(text, *tag.span())}
        spans = {name: each.span(each.lastindex or 0) for name, each in attributes.items()}
        names = (text[slice(*spans[name])] for name in spans.keys() & {"name", "id", "type"})
        if any(map(is_credential, names)):
            yield from (spans[name] for name in spans.keys() & {"value", "content"})
    for pattern in _NAMED_VALUES:
        yield from (it.span("value") for it in pattern.finditer(text) if is_credential(it["name"]))
    yield from (found.span(found.lastindex or 0) for found in _SHAPES.finditer(text))


def mask_header(name: str, value: str) -> str:
    """A cookie keeps its name and attributes, and an authorization its scheme."""
    match name.lower():
        case "cookie":
            return re.sub(r"(^|;)([^=;]*=)?[^;]*", rf"\1\2{MASK}", value)
        case "set-cookie":
            return re.sub(r"^([^=;\n]*=)?[^;\n]*", rf"\1{MASK}", value, flags=re.M)
        case "authorization" | "proxy-authorization":
            return re.sub(r"^([A-Za-z]+ )?.*", rf"\1{MASK}", value, flags=re.S)
        case "access-control-allow-credentials":
            return value
    return MASK if is_credential(name) else mask(value)


def without_echoes(text: str, headers: Iterable[tuple[str, str]]) -> str:
    """Hide what these headers hide wherever a text repeats it, as a debug page does."""
    hidden = set()
    for name, value in headers:
        if (safe := mask_header(name, value)) != value:
            hidden |= {part for part in re.split(r"""[\s;,="&]""", value) if part not in safe}
    for part in sorted(hidden, key=len, reverse=True):
        if len(part) >= _SHORTEST_ECHO:
            text = text.replace(part, MASK)
    return text
