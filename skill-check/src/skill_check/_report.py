"""A report as text, as JSON, and as the workflow commands of GitHub and Gitea."""

from collections import Counter
from collections.abc import Iterator

from skill_check._findings import Citation, Kind, Problem, Report, Verdict


def as_text(report: Report, *, verbose: bool = False, colour: bool = False) -> Iterator[str]:
    unknown = [c for c in report.citations if verbose and c.verdict is Verdict.UNKNOWN]
    warnings = set(report.warnings)
    for finding in sorted({*report.findings, *warnings, *unknown}, key=_order):
        where = printable(":".join(map(str, place(finding))))
        label = "warning: " if finding in warnings else ""
        yield (f"\x1b[1m{where}:\x1b[0m " if colour else f"{where}: ") + label + message(finding)
    yield from (f"note: {printable(note)}" for note in report.notes)
    yield summary(report)


def as_json(report: Report) -> Iterator[str]:
    citations, problems = ([f._asdict() for f in fs] for fs in (report.citations, report.problems))
    yield versioned_json(citations=citations, problems=problems, notes=report.notes)


def versioned_json(**lists: object) -> str:
    import json  # Most runs print text, and this would delay their start.

    return json.dumps({"version": 1, **lists}, indent=2)


def as_github(report: Report) -> Iterator[str]:
    for level, findings in (("error", report.findings), ("warning", report.warnings)):
        for finding in findings:
            path, line, column = place(finding)
            file = _escaped(path).replace(":", "%3A").replace(",", "%2C")
            where = f"file={printable(file)},line={line},col={column}"
            yield f"::{level} {where},title=skill-check::{_escaped(message(finding))}"
    yield from (f"::notice title=skill-check::{_escaped(printable(n))}" for n in report.notes)
    yield summary(report)


def summary(report: Report) -> str:
    counts = Counter(citation.verdict for citation in report.citations)
    parts = [f"{counts[verdict]} {verdict}" for verdict in Verdict]
    text = f"{count(len(report.citations), 'citation')} in {count(report.documents, 'document')}"
    text += f": {', '.join(parts)}"
    if report.warnings:
        text += f"; {count(len(report.warnings), 'warning')}, which only --strict would fail"
    if report.problems:
        text += f"; {count(len(report.problems), 'problem')}"
    return text + (f"; {report.in_baseline} in the baseline" if report.in_baseline else "")


def printable(text: str) -> str:
    """So that a document can neither steer the terminal nor forge a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def place(finding: Citation | Problem) -> tuple[str, int, int]:
    return finding.path, finding.line, finding.column if isinstance(finding, Citation) else 1


def _order(finding: Citation | Problem) -> tuple[tuple[str, int, int], str]:
    return place(finding), message(finding)


def message(finding: Citation | Problem) -> str:
    if isinstance(finding, Problem):
        return printable(f"{finding.code}: {finding.message}")
    hint = f". Did you mean {', '.join(finding.suggestions)}?" if finding.suggestions else ""
    # A command is quoted whole, so say which of its words is meant, unless that is the last.
    is_plain = finding.kind is not Kind.COMMAND or finding.text.endswith(finding.target)
    subject = finding.text if is_plain else f"{finding.text}: {finding.target}"
    first, _, rest = finding.reason.partition(" ")
    reason = f"it {rest}" if first == finding.text.rstrip("/") else finding.reason
    return printable(f"{finding.verdict}: {subject}: {reason}{hint}")


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
