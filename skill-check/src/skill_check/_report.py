"""A report as text, as JSON, and as the workflow commands of GitHub and Gitea."""

from collections import Counter
from collections.abc import Iterator

from skill_check._findings import Citation, Problem, Report, Verdict


def as_text(report: Report, *, verbose: bool = False, colour: bool = False) -> Iterator[str]:
    unknown = [c for c in report.citations if verbose and c.verdict is Verdict.UNKNOWN]
    for finding in sorted({*report.findings, *unknown}, key=_place):
        place = printable(":".join(map(str, _place(finding))))
        yield (f"\x1b[1m{place}:\x1b[0m" if colour else f"{place}:") + f" {_message(finding)}"
    yield summary(report)


def as_json(report: Report) -> Iterator[str]:
    citations, problems = ([f._asdict() for f in fs] for fs in (report.citations, report.problems))
    yield versioned_json(citations=citations, problems=problems)


def versioned_json(**lists: object) -> str:
    import json  # Most runs print text, and this would delay their start.

    return json.dumps({"version": 1, **lists}, indent=2)


def as_github(report: Report) -> Iterator[str]:
    for finding in report.findings:
        path, line, column = _place(finding)
        file = _escaped(path).replace(":", "%3A").replace(",", "%2C")
        place = f"file={printable(file)},line={line},col={column}"
        yield f"::error {place},title=skill-check::{_escaped(_message(finding))}"
    yield summary(report)


def summary(report: Report) -> str:
    counts = Counter(citation.verdict for citation in report.citations)
    parts = [f"{counts[verdict]} {verdict}" for verdict in Verdict]
    text = f"{_count(len(report.citations), 'citation')} in {_count(report.documents, 'document')}"
    text += f": {', '.join(parts)}"
    if report.problems:
        text += f"; {_count(len(report.problems), 'problem')}"
    return text + (f"; {report.in_baseline} in the baseline" if report.in_baseline else "")


def printable(text: str) -> str:
    """So that a document can neither steer the terminal nor forge a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _place(finding: Citation | Problem) -> tuple[str, int, int]:
    return finding.path, finding.line, finding.column if isinstance(finding, Citation) else 1


def _message(finding: Citation | Problem) -> str:
    if isinstance(finding, Problem):
        return printable(f"{finding.code}: {finding.message}")
    hint = f". Did you mean {', '.join(finding.suggestions)}?" if finding.suggestions else ""
    return printable(
        f"{finding.verdict}: {finding.runner} {finding.target}: {finding.reason}{hint}"
    )


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
