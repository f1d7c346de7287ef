"""How two sets of files differ, in the form that git shows. No I/O."""

import difflib
import re
from collections.abc import Mapping


def differences(kept: Mapping[str, bytes], fresh: Mapping[str, bytes]) -> dict[str, str]:
    """A diff for each file that differs. CRLF counts as LF, since git converts it on checkout."""
    pairs = {name: (_lf(kept.get(name)), _lf(fresh.get(name))) for name in sorted({*kept, *fresh})}
    return {name: _diff(name, old, new) for name, (old, new) in pairs.items() if old != new}


def _lf(content: bytes | None) -> bytes | None:
    return content if content is None or b"\0" in content else content.replace(b"\r\n", b"\n")


def _diff(name: str, old: bytes | None, new: bytes | None) -> str:
    before = "/dev/null" if old is None else f"a/{name}"
    after = "/dev/null" if new is None else f"b/{name}"
    try:
        lines = list(difflib.unified_diff(_lines(old), _lines(new)))[2:]
    except ValueError:
        return f"Binary files {before} and {after} differ\n"
    ended = (
        each if each[-1] == "\n" else f"{each}\n\\ No newline at end of file\n" for each in lines
    )
    return f"--- {before}\n+++ {after}\n{''.join(ended)}"


def _lines(content: bytes | None) -> list[str]:
    if content and b"\0" in content:
        raise ValueError("not text")
    return re.findall(r"[^\n]*\n|[^\n]+", (content or b"").decode())
