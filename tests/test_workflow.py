import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
WORKFLOWS = ROOT / ".gitea" / "workflows"


def actionlint(program, path):
    return subprocess.run([program("actionlint"), path], capture_output=True, text=True)


@pytest.mark.parametrize("name", ["ci.yml", "release.yml"])
def test_the_workflow_is_valid(program, name):
    run = actionlint(program, WORKFLOWS / name)
    assert (run.returncode, run.stdout) == (0, "")


def test_actionlint_notices_a_mistake(program, tmp_path):
    (tmp_path / "ci.yml").write_text((WORKFLOWS / "ci.yml").read_text().replace("steps:", "step:"))
    assert 'unexpected key "step"' in actionlint(program, tmp_path / "ci.yml").stdout


@pytest.mark.parametrize(
    ("name", "needed"), [("ci.yml", {"check", "e2e"}), ("release.yml", {"test", "release"})]
)
def test_every_make_command_in_the_workflow_exists(name, needed):
    commands = re.findall(r"run: make (.*)", (WORKFLOWS / name).read_text())
    assert needed <= {command.split()[0] for command in commands}
    for command in commands:
        subprocess.run(["make", "-n", *shlex.split(command)], cwd=ROOT, check=True)
