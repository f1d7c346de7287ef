"""The import check in `make lint` must be seen to fail."""

import configparser
import os
import re
import subprocess
import sys
from pathlib import Path

FAULTS = {
    "apart": ("socksharness/_observers.py", "import dbfixtures"),
    "devstack": ("devstack/_stack.py", "import devstack._cli"),
    "agent": ("devstack/agent/_tasks.py", "from devstack._errors import PlanError"),
    "dbfixtures": ("dbfixtures/_sqlite/engine.py", "import dbfixtures._golden"),
    "no-database": ("dbfixtures/_hermetic.py", "import psycopg"),
    "socksharness": ("socksharness/_unplaced.py", ""),
    "no-io": ("socksharness/_wire.py", "import anyio"),
    "uiqa": ("uiqa/_tabs.py", "import uiqa._daemon.server"),
    "standard-library": ("uiqa/_sqlite.py", "import playwright"),
    "skill-check": ("skill_check/_runners/npm.py", "import skill_check._report"),
}


def verdicts(checkout):
    sources = os.pathsep.join(map(str, checkout.rglob("src")))
    run = subprocess.run(
        [Path(sys.executable).with_name("lint-imports"), "--no-cache"],
        cwd=checkout,
        env={**os.environ, "PYTHONPATH": sources, "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    return run.returncode, re.findall(r" (KEPT|BROKEN)\b", run.stdout)


def test_each_contract_catches_its_fault(checkout):
    config = configparser.ConfigParser()
    config.read(checkout / ".importlinter")
    assert [section.rpartition(":")[2] for section in config.sections()[1:]] == list(FAULTS)
    assert verdicts(checkout) == (0, ["KEPT"] * len(FAULTS))

    for module, line in FAULTS.values():
        package, _, name = module.partition("/")
        [folder] = checkout.rglob(f"src/{package}")
        with (folder / name).open("a") as file:
            print(line, file=file)
    assert verdicts(checkout) == (1, ["BROKEN"] * len(FAULTS))
