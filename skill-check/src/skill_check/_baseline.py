"""Findings that are accepted for now.

An entry has no line number, which edits would move. It has the words around its target instead.
They show that a finding was mended even if the same mistake was then made elsewhere on the page.
"""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from skill_check._findings import UNREADABLE, CheckError, Citation, Problem, Verdict
from skill_check._repository import Repository, UnreadableError

MENDED = "mended"
_VERSION = 2
_REACH = 60

_Finding = Citation | Problem


class _Entry(NamedTuple):
    path: str
    finding: str
    around: str = ""
    """Empty for a problem, and in version 1."""


class Baseline:
    def __init__(self, repository: Repository, file: str) -> None:
        self._repository = repository
        self._file = file
        self._lines = functools.lru_cache(64)(lambda path: repository.read(path).split("\n"))
        self._needed: Counter[_Entry] = Counter()

    def apply(
        self, found: Sequence[_Finding], was_looked_for: Callable[[str, str], bool]
    ) -> tuple[set[_Finding], list[Problem]]:
        """Give the findings that it accepts, and a problem for each entry that has been mended.

        `found` has the citations that exist too. An entry goes to the first finding that fits it.
        """
        stored = self._read() if self._repository.exists(self._file) else Counter()
        documents = {entry.path for entry in stored}
        entries = [
            (finding, self._entry(finding)) for finding in found if finding.path in documents
        ]
        unused, accepted, rest = stored.copy(), set(), []
        for finding, entry in entries:
            if isinstance(finding, Citation) and finding.verdict is Verdict.EXISTS:
                continue
            if unused[entry] > 0:
                unused[entry] -= 1
                accepted.add(finding)
            else:
                rest.append((finding, entry))
        # The words around the others may have been edited, unless they now hold something else.
        spots = {(entry.path, entry.around) for _, entry in entries if entry.around}
        loose: dict[tuple[str, str], list[_Entry]] = {}
        for entry in unused.elements():
            if (entry.path, entry.around) not in spots:
                loose.setdefault(entry[:2], []).append(entry)
        for finding, entry in rest:
            if spare := loose.get(entry[:2]):
                unused[spare.pop()] -= 1
                accepted.add(finding)
        mended = Counter(
            entry
            for entry in unused.elements()
            if was_looked_for(entry.path, re.split("[ :]", entry.finding)[0])
        )
        self._needed = stored - mended
        return accepted, sorted(set(map(self._problem, mended)))

    def _problem(self, entry: _Entry) -> Problem:
        message = (
            f'the baseline still accepts "{entry.finding}" in {entry.path}, which has been mended. '
            "Run `skill-check --fix` to remove the entry, so that the mistake cannot come back"
        )
        return Problem(self._file, 1, MENDED, message)

    def _entry(self, finding: _Finding) -> _Entry:
        if isinstance(finding, Problem):
            return _Entry(finding.path, f"{finding.code}: {finding.message.partition(', as ')[0]}")
        line = (lines := self._lines(finding.path))[finding.line - 1]
        before, after = line[: finding.column - 1], line[finding.column - 1 :]
        after = re.sub(r"""^[^\s`'")>]*""", "", after)
        above = next(
            filter(str.strip, lines[max(finding.line - 3, 0) : finding.line - 1][::-1]), ""
        )
        around = " ".join(f"{above[-_REACH:]} {before[-_REACH:]}...{after[:_REACH]}".split())
        return _Entry(finding.path, f"{finding.runner} {finding.target}", around)

    def _read(self) -> Counter[_Entry]:
        import json  # Most repositories have no baseline.

        try:
            stored = json.loads(self._repository.read(self._file))
            if (version := stored["version"]) not in (1, _VERSION):
                raise CheckError(f"{self._file} has version {version}, from a newer skill-check")
            entries: Counter[_Entry] = Counter()
            for item in stored["findings"]:
                texts = (item["path"], item["finding"], item.get("around", ""))
                entries[_Entry(*map(str, texts))] += min(int(item["count"]), 10_000)
        except (
            UnreadableError,
            ValueError,
            LookupError,
            TypeError,
            OverflowError,
            RecursionError,
        ) as error:
            raise CheckError(
                f"{self._file} is not a baseline ({error}). Mend it, or run --write-baseline again."
            ) from None
        return entries

    def text_without_mended(self) -> str:
        """Give the file as it should be, after `apply`."""
        return _text(self._needed)

    def write(self, findings: Iterable[_Finding]) -> int:
        entries = Counter(
            self._entry(f)
            for f in findings
            if not (isinstance(f, Problem) and f.code == UNREADABLE)
        )
        self._repository.write(self._file, _text(entries).encode())
        return entries.total()


def _text(entries: Counter[_Entry]) -> str:
    import json

    findings = [{**entry._asdict(), "count": count} for entry, count in sorted(entries.items())]
    return json.dumps({"version": _VERSION, "findings": findings}, indent=2) + "\n"
