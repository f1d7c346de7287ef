"""Regular expressions for a text, however a page, a log or a protocol may write it. No I/O."""

import base64
import re
from html.entities import codepoint2name

_SHORTEST_ENCODED = 6
_LONGEST_WORD = 6
_CONTROLS = {"\n": "n", "\r": "r", "\t": "t"}
# What stands before and after a value in a form, a snapshot, JSON, HTML or a call.
_BEFORE = ("=", ": ", ':"', ': "', "('", '("', 'value="', "value='", "holds '", "\r\n\r\n")
_AFTER = r"""(?=$|[&"'\r\n]| HTTP/|\\)"""


def is_plain_word(text: str) -> bool:
    """Such a secret is looked for as a whole word: `test` has nothing to do with `latest`."""
    return text.isalpha() and text.islower() and len(text) <= _LONGEST_WORD


def anywhere(text: str) -> str:
    source = _spelled(text)
    if is_plain_word(text):
        source = rf"(?:(?<![A-Za-z_])|(?<=%[0-9A-F]{{2}})|(?<=\\[nrt])){source}(?![A-Za-z_])"
    elif len(text) > _LONGEST_WORD:
        source = f"(?i:{source})"
    return "|".join([source, *_in_base64(text)])


def as_a_value(text: str) -> str:
    before = "|".join(f"(?<={re.escape(each)})" for each in _BEFORE)
    return f"(?:{before}){_spelled(text)}{_AFTER}"


def _spelled(text: str) -> str:
    """A snapshot shows one space for any run of white space, and none at either end."""
    runs = re.findall(r"\s+|\S", text.strip() or text)
    return "".join(_space(run) if run.isspace() else f"(?:{_character(run)})" for run in runs)


def _space(run: str) -> str:
    sent = {*run, *run.replace("\n", "\r")}  # A form sends each line's end as CR LF.
    forms = [r"\s", r"\+", *map(_escapes, sorted(sent))]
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
    found = set()
    # A page's own `btoa` takes Latin-1.
    for data in text.encode(errors="surrogatepass"), text.encode("latin-1", "replace"):
        for before in range(3):
            encoded = base64.b64encode(bytes(before) + data).decode()
            # The characters at each end also have bits of the neighbours.
            found.add(encoded[(before * 8 + 5) // 6 : (before + len(data)) * 8 // 6])
    return [re.sub("[+/]", "[-+/_]", each) for each in found if len(each) >= _SHORTEST_ENCODED]
