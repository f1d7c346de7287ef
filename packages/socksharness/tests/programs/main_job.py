"""What `nox -s install` runs in a venv that holds nothing but socksharness."""

import subprocess
import sys
from pathlib import Path

import socksharness

package = Path(socksharness.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists()

with socksharness.Proxy() as proxy:
    program = Path(sys.executable).with_name("socksharness")
    command = [program, "check-server", f"127.0.0.1:{proxy.port}", "--strict", "--case=connect-*"]
    subprocess.run(command, check=True)
assert {seen.reply for seen in proxy.transcripts} >= {0, 5}
