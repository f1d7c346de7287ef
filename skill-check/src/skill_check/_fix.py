"""Mending documents. They are edited as bytes, so that nothing but the citations changes."""

import codecs
import difflib
import os
from collections.abc import Iterator, Mapping, Sequence

from skill_check._findings import CheckError, Edit
from skill_check._repository import Repository


def mended(repository: Repository, edits: Mapping[str, Sequence[Edit]]) -> dict[str, bytes]:
    """Give the new content of each document that has edits."""
    return {path: _edited(repository, path, edits[path]) for path in sorted(edits)}


def _edited(repository: Repository, path: str, edits: Sequence[Edit]) -> bytes:
    content = (repository.root / path).read_bytes()
    mark = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
    lines = content.removeprefix(mark).splitlines(keepends=True)
    for number, column, old, new in sorted(set(edits), reverse=True):
        line = b"".join(lines[number - 1 : number])
        # A column counts characters, and a stray byte may or may not be one. So count copies.
        text = line.decode(errors="replace")
        if not text.startswith(old, column - 1):
            raise CheckError(f"{path} changed during the check, so nothing was mended")
        *before, after = line.split(old.encode(), text[: column - 1].count(old) + 1)
        lines[number - 1] = old.encode().join(before) + new.encode() + after
    return mark + b"".join(lines)


def as_diff(repository: Repository, contents: Mapping[str, bytes]) -> Iterator[bytes]:
    """Give a patch that `git apply` takes."""
    for path, content in contents.items():
        real = repository.real(path) or path
        before, after = (_quoted(os.fsencode(f"{side}/{real}")) for side in "ab")
        old, new = (_lines(text) for text in ((repository.root / path).read_bytes(), content))
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, before, after):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _lines(content: bytes) -> list[bytes]:
    *lines, last = content.split(b"\n")
    return [line + b"\n" for line in lines] + ([last] if last else [])


def _quoted(name: bytes) -> bytes:
    escaped = b"".join(b"\\%03o" % c if c <= 32 or c in b'"\\' else bytes([c]) for c in name)
    return name if escaped == name else b'"' + escaped + b'"'
