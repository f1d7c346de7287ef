import re
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).parent.parent
WORKFLOW = ROOT / ".gitea" / "workflows" / "ci.yml"


def actionlint(program, path):
    return subprocess.run([program("actionlint"), path], capture_output=True, text=True)


def test_the_workflow_is_valid(program):
    run = actionlint(program, WORKFLOW)
    assert (run.returncode, run.stdout) == (0, "")


def test_actionlint_notices_a_mistake(program, tmp_path):
    (tmp_path / "ci.yml").write_text(WORKFLOW.read_text().replace("steps:", "step:"))
    assert 'unexpected key "step"' in actionlint(program, tmp_path / "ci.yml").stdout


def test_every_make_command_in_the_workflow_exists():
    commands = re.findall(r"run: make (.*)", WORKFLOW.read_text())
    assert {"check", "e2e"} <= {command.split()[0] for command in commands}
    for command in commands:
        subprocess.run(["make", "-n", *shlex.split(command)], cwd=ROOT, check=True)
