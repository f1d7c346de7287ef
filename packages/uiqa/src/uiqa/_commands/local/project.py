"""`uiqa fixtures`."""

import shlex
import sys
from pathlib import Path

from uiqa._config import reading as _config
from uiqa._errors import UiqaError
from uiqa._fixture_sets.building import Builder
from uiqa._protocol import client
from uiqa._protocol.request import Result
from uiqa._services.generators import chosen


def fixtures(
    project: Path, config: str | None, sets: list[str], check: bool, force: bool
) -> Result:
    if check and force:
        raise UiqaError("--check builds nothing, so it does not go with --force")
    settings = _config.load(Path(config).absolute() if config else None, project)
    lines, found = [], {}
    for name in chosen("fixtures", settings.fixtures, sets):
        builder, fault, reason = Builder(settings, name), None, None
        if check:
            fault = builder.fault()
        else:
            with builder.built(force=force, progress=_progress) as reason:
                pass
        if fault:
            rebuild = ["uiqa", "fixtures", name, *(["--config", config] if config else [])]
            lines.append(f"{name} is {fault}. Run `{shlex.join(rebuild)}`")
        elif reason:
            why = "" if reason in ("not built", "forced") else f". It was {reason}"
            lines.append(f"built {name} in {builder.folder}{why}")
        else:
            lines.append(f"{name} is up to date in {builder.folder}")
        cases = {case: str(builder.folder / case) for case in builder.declared.cases}
        found[name] = {"built": bool(reason), "fault": fault, "cases": cases}
    ok = not any(each["fault"] for each in found.values())
    return Result("\n".join(lines), {"ok": ok, "sets": found})


def _progress(line: str) -> None:
    if sys.stderr.isatty():
        client.write(2, f"{line}\n")
