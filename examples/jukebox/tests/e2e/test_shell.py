"""The run that uiqa's README shows, as an agent would type it."""

import shlex
import shutil
import subprocess
from pathlib import Path


def test_a_scan_is_driven_from_the_shell_and_promoted(tmp_path):
    def uiqa(line):
        done = subprocess.run(["uiqa", *shlex.split(line)], cwd=tmp_path, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode()

    shutil.copy(Path(__file__).parents[2] / "uiqa.toml", tmp_path)
    try:
        uiqa("up")
        assert 'button "Scan library" [ref=e7]' in uiqa("snapshot")
        uiqa("click e7")
        assert '"added": 31' in uiqa("wait-event scan.finished")
        uiqa('expect "text=31 tracks"')
        uiqa("promote tests/e2e/test_scan.py")
    finally:
        uiqa("down")

    def steps(spec):
        """The lines for waiting depend on how fast this machine took the steps."""
        return [line for line in spec.read_text().splitlines() if "uiqa_app.pace(" not in line]

    assert steps(tmp_path / "tests/e2e/test_scan.py") == steps(
        Path(__file__).parent / "test_scan.py"
    )
