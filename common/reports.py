"""Adding to the traceback of a failed test, for which pytest documents no call."""

from typing import Any


def add_section(report: Any, title: str, text: str) -> None:
    """`report` is a `pytest.TestReport`."""
    # On the traceback, unlike in `report.sections`, the text also reaches a JUnit file.
    if add := getattr(report.longrepr, "addsection", None):
        add(title, text)
    else:
        report.sections.append((title, text))
