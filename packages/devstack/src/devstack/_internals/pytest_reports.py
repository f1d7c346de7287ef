"""Adding to the traceback of a failed test, for which pytest documents no call."""

import pytest


def add_section(report: pytest.TestReport, title: str, text: str) -> None:
    # On the traceback, unlike in `report.sections`, the text also reaches a JUnit file.
    if add := getattr(report.longrepr, "addsection", None):
        add(title, text)
    else:
        report.sections.append((title, text))
