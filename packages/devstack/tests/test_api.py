import subprocess
import sys
from pathlib import Path

import devstack


def test_every_public_name_can_be_imported_and_no_other_module_is_public():
    assert [getattr(devstack, name).__name__ for name in devstack.__all__] == devstack.__all__
    modules = Path(devstack.__file__).parent.iterdir()
    assert {path.name for path in modules if path.name[0] not in "_."} == {"agent", "py.typed"}


def test_a_users_code_type_checks(tmp_path):
    usage = Path(__file__).with_name("programs") / "typed_usage.py"
    run = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", usage],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
