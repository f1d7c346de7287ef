"""What `nox -s install` runs in a venv that holds nothing but uiqa."""

import os
import subprocess
import sys
from pathlib import Path

import uiqa

package = Path(uiqa.__file__).parent
assert package.is_relative_to(sys.prefix)
assert (package / "py.typed").exists()
assert os.access(package / "_engines/playwright_internals/firefox_relay.sh", os.X_OK)


def run(*words):
    subprocess.run([Path(sys.executable).with_name("uiqa"), *words], check=True)


Path("index.html").write_text("<button onclick='this.after(`Hello`)'>Greet</button>")
run("init", "--", sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}")
config = Path("uiqa.toml")
config.write_text(config.read_text().replace("[browser]\n", "[browser]\nloopback_only = true\n"))
run("up")
try:
    run("batch", "click text=Greet", "expect text=Hello")
finally:
    run("down")
