"""The import check in `make lint` must be seen to fail."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

# One for each contract, in their order.
FAULTS = [
    ("socksharness/_observers.py", "import dbfixtures"),
    ("dbfixtures/_leaks/rules.py", "if TYPE_CHECKING: import dbfixtures._leaks.resources"),
    ("devstack/_engine/stack.py", "import devstack._cli.main"),
    ("devstack/agent/_unplaced.py", ""),
    ("dbfixtures/_engines/sqlite/engine.py", "import dbfixtures._goldens.golden"),
    ("socksharness/_unplaced.py", ""),
    ("uiqa/_engines/tabs.py", "import uiqa._daemon.server"),
    ("skill_check/_subjects/runners/npm.py", "import skill_check._report"),
    ("devstack/agent/_tasks/tasks.py", "from devstack._model.errors import PlanError"),
    ("socksharness/_wire/socks.py", "import anyio"),
    ("uiqa/_sqlite.py", "import playwright"),
    ("dbfixtures/_hermetic.py", "import psycopg"),
]


def verdicts(checkout):
    sources = os.pathsep.join(map(str, checkout.rglob("src")))
    run = subprocess.run(
        [
            Path(sys.executable).with_name("lint-imports"),
            "--no-cache",
            ".importlinter.toml",
        ],
        cwd=checkout,
        env={**os.environ, "PYTHONPATH": sources, "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    return run.returncode, re.findall(r" (KEPT|BROKEN)\b", run.stdout)


def test_each_contract_catches_its_fault(checkout):
    config = tomllib.loads((checkout / ".importlinter.toml").read_text())
    assert len(config["tool"]["importlinter"]["contracts"]) == len(FAULTS)
    assert verdicts(checkout) == (0, ["KEPT"] * len(FAULTS))

    for module, line in FAULTS:
        package, _, name = module.partition("/")
        [folder] = checkout.rglob(f"src/{package}")
        with (folder / name).open("a") as file:
            print(line, file=file)
    assert verdicts(checkout) == (1, ["BROKEN"] * len(FAULTS))
