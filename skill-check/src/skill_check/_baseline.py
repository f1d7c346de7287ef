"""Findings that are accepted for now. They are counted without their lines, which edits move."""

from collections import Counter
from collections.abc import Iterable

from skill_check._findings import UNREADABLE, CheckError, Citation, Problem
from skill_check._repository import Repository, UnreadableError


def _key(finding: Citation | Problem) -> tuple[str, str]:
    if isinstance(finding, Citation):
        return finding.path, f"{finding.runner} {finding.target}"
    return finding.path, f"{finding.code}: {finding.message}"


def subtract(
    repository: Repository, file: str, findings: Iterable[Citation | Problem]
) -> list[Citation | Problem]:
    accepted = _read(repository, file) if repository.exists(file) else Counter()
    left = []
    for finding in findings:
        accepted[_key(finding)] -= 1
        if accepted[_key(finding)] < 0:
            left.append(finding)
    return left


def _read(repository: Repository, file: str) -> Counter[tuple[str, str]]:
    import json  # Most repositories have no baseline.

    try:
        stored = json.loads(repository.read(file))
        if stored["version"] != 1:
            raise CheckError(f"{file} has version {stored['version']}, from a newer skill-check")
        return Counter({(f["path"], f["finding"]): int(f["count"]) for f in stored["findings"]})
    except (UnreadableError, ValueError, LookupError, TypeError) as error:
        raise CheckError(
            f"{file} is not a baseline ({error}). Mend it, or run --write-baseline again."
        ) from None


def write(repository: Repository, file: str, findings: Iterable[Citation | Problem]) -> int:
    import json

    counts = Counter(
        _key(f) for f in findings if not (isinstance(f, Problem) and f.code == UNREADABLE)
    )
    entries = [
        {"path": path, "finding": finding, "count": count}
        for (path, finding), count in sorted(counts.items())
    ]
    if repository.real(file) is None:
        raise CheckError(f"the baseline {file} would be outside the repository")
    try:
        text = json.dumps({"version": 1, "findings": entries}, indent=2)
        (repository.root / file).write_text(f"{text}\n")
    except OSError as error:
        raise CheckError(f"{file} cannot be written: {error.strerror}") from None
    return counts.total()
