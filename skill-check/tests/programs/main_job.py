"""What `nox -s install` runs in a venv that holds nothing but skill-check."""

import subprocess
import sys
from pathlib import Path

import skill_check

package = Path(skill_check.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists()

(shop := Path("shop")).mkdir()
(shop / "Makefile").write_text("test:\n\ttrue\n")
(shop / "AGENTS.md").write_text("Run `make test`, then `make tests`.\n")
command = [Path(sys.executable).with_name("skill-check"), shop]
result = subprocess.run(command, capture_output=True, text=True)
assert result.returncode == 1
assert result.stdout.startswith("AGENTS.md:1:29: missing: make tests")
print("skill-check found the stale command")
