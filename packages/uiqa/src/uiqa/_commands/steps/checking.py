"""The `audit` command."""

from uiqa._audit.audit import audit
from uiqa._driver.targets import Targets
from uiqa._instance.instance import App
from uiqa._promote.journal import Journal
from uiqa._protocol.request import Caller, FindingsError, Result


class AuditSteps:
    def __init__(self, app: App, journal: Journal, targets: Targets) -> None:
        self._app = app
        self._journal = journal
        self._targets = targets

    def audit(self, _: Caller, target: str | None) -> Result:
        page, code = self._app.page, "uiqa_page"
        self._journal.follow(page)
        if target is None:
            result = audit(page, with_refs=True)
        else:
            with self._targets.acting_on(page, target, reach=None) as found:
                result, code = audit(found.locator, with_refs=True), f"{code}.{found.code}"
        findings = [
            {
                "problem": "shared" if finding.name else "unnamed",
                "role": finding.role,
                "name": finding.name,
                "elements": [{"ref": each.ref, "locator": each.code} for each in finding.elements],
            }
            for finding in result.findings
        ]
        data = {"controls": result.controls, "findings": findings}
        if result.problem:
            raise FindingsError(result.problem, Result(data=data))
        self._journal.add(f"assert_accessible({code})", acts=False, asserts=True)
        return Result(f"ok: {result.controls} checked, and each can be found by its name", data)
