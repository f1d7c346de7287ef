"""Regular expressions for a text, however a page, a log or a protocol may write it. No I/O."""

import base64
import re
from html.entities import codepoint2name

_SHORTEST_ENCODED = 6
_CONTROLS = {"\n": "n", "\r": "r", "\t": "t"}
# What stands before and after a value in a form, a snapshot, JSON, HTML or a call.
_BEFORE = ("=", ": ", ':"', ': "', "('", '("', 'value="', "value='", "holds '", "\r\n\r\n")
_AFTER = r"""(?=$|[&"'\r\n]| HTTP/|\\)"""


def is_plain_word(text: str) -> bool:
    """Such a secret is looked for as a whole word: `test` has nothing to do with `latest`."""
    return text.isalpha() and text.islower()


def anywhere(text: str) -> str:
    source = _spelled(text)
    if is_plain_word(text):
        source = rf"(?:(?<![A-Za-z_])|(?<=%[0-9A-F]{{2}})|(?<=\\[nrt])){source}(?![A-Za-z_])"
    return "|".join([source, *_in_base64(text)])


def as_a_value(text: str) -> str:
    before = "|".join(f"(?<={re.escape(each)})" for each in _BEFORE)
    return f"(?:{before}){_spelled(text)}{_AFTER}"


def _spelled(text: str) -> str:
    """A snapshot shows one space for any run of white space, and none at either end."""
    runs = re.findall(r"\s+|\S", text.strip() or text)
    return "".join(_space(run) if run.isspace() else f"(?:{_character(run)})" for run in runs)


def _space(run: str) -> str:
    forms = [r"\s", r"\+", *map(_escapes, sorted(set(run)))]
    return f"(?:{'|'.join(forms)}){{1,{2 * len(run)}}}"


def _character(one: str) -> str:
    if one.isascii() and one.isalnum():
        return one
    # JSON inside JSON doubles each backslash, and YAML doubles a single quote.
    return rf"\\{{0,3}}{re.escape(one)}{'{1,2}' * (one == chr(39))}|{_escapes(one)}"


def _escapes(one: str) -> str:
    code, data = ord(one), one.encode(errors="surrogatepass")
    units = re.findall("....", one.encode("utf-16-be", "surrogatepass").hex())
    forms = [
        "".join(f"%(?:25)?{byte:02x}" for byte in data),
        "".join(rf"\\{{1,2}}x{byte:02x}" for byte in data),
        "".join(rf"\\{{1,4}}u{unit}" for unit in units),
        rf"\\{{1,2}}(?:x{code:02x}|U{code:08x})",
        f"&#0*{code};|&#x0*{code:x};",
        f"%26%23{code}%3B",  # This and the next are from a form on a page that is not UTF-8.
        *(f"%{byte:02x}" for byte in one.encode("cp1252", "ignore")),
    ]
    if name := {**codepoint2name, 39: "apos"}.get(code):
        forms.append(f"&{name};")
    if one in _CONTROLS:
        forms.append(rf"\\{{1,4}}{_CONTROLS[one]}")
    return f"(?i:{'|'.join(forms)})"


def _in_base64(text: str) -> list[str]:
    """As in an Authorization header, at each of the three places where a group may begin."""
    data = text.encode(errors="surrogatepass")
    if len(data) < _SHORTEST_ENCODED:
        return []
    groups = (data[skip:][: (len(data) - skip) // 3 * 3] for skip in range(3))
    encoded = (base64.b64encode(each).decode() for each in groups if len(each) >= 6)
    return [re.sub("[+/]", "[-+/_]", each) for each in encoded]
