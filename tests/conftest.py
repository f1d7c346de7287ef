import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture
def checkout(tmp_path):
    """A copy of the tools and of what checks them, for a test to spoil."""
    unwanted = shutil.ignore_patterns("__pycache__", "benchmarks", "tests")
    for folder in ("packages", "scripts", "skill-check"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=unwanted)
    shutil.copy(ROOT / ".importlinter.toml", tmp_path)
    return tmp_path
