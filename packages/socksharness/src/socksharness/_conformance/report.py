"""Results as text, JSON and JUnit XML, and which of them count against a run."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from typing import get_args
from xml.etree import ElementTree

from socksharness._conformance.results import CaseResult, Verdict

_COLOURS = {"pass": 32, "fail": 31, "warn": 33, "unsupported": 2}


class Report:
    def __init__(
        self, results: Sequence[CaseResult], *, strict: bool, known: Collection[str]
    ) -> None:
        self.results = results
        bad = [r for r in results if r.verdict == "fail" or (strict and r.verdict == "warn")]
        self._known = {r.id for r in results if any(fnmatchcase(r.id, glob) for glob in known)}
        self.failures = [result for result in bad if result.id not in self._known]

    def as_text(self, *, colour: bool) -> str:
        lines = []
        for result in self.results:
            verdict, note = f"{result.verdict:<12}", ""
            if colour:
                verdict = f"\x1b[{_COLOURS[result.verdict]}m{verdict}\x1b[0m"
            if result.id in self._known:
                note = (
                    " (listed as known, but it passes)" if result.verdict == "pass" else " (known)"
                )
            lines.append(f"{verdict}{result.id:<29}{result.source:<18}{result.detail}{note}")
        counts = Counter(result.verdict for result in self.results)
        summary = ", ".join(f"{counts[verdict]} {verdict}" for verdict in get_args(Verdict))
        noun = "case" if len(self.results) == 1 else "cases"
        return "\n".join([*lines, f"{len(self.results)} {noun}: {summary}"])

    def as_json(self) -> str:
        cases = [
            {"id": r.id, "verdict": r.verdict, "detail": f"{r.detail} ({r.source})"}
            for r in self.results
        ]
        return json.dumps({"cases": cases}, indent=2)

    def as_junit(self, name: str) -> bytes:
        suite = ElementTree.Element("testsuite", name=name, tests=str(len(self.results)))
        for result in self.results:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=result.id)
            message = f"{result.verdict}: {result.detail} ({result.source})"
            if result in self.failures:
                ElementTree.SubElement(case, "failure", message=message)
            elif result.verdict in ("fail", "unsupported"):
                ElementTree.SubElement(case, "skipped", message=message)
            else:
                ElementTree.SubElement(case, "system-out").text = message
        suite.set("failures", str(len(self.failures)))
        suite.set("skipped", str(len(suite.findall("*/skipped"))))
        document: bytes = ElementTree.tostring(suite, "utf-8", xml_declaration=True)
        return document
