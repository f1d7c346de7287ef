import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi import FastAPI, Header
from pydantic import BaseModel, Field

from jukebox.bindings import UnsupportedError, render

PROJECT = Path(__file__).parents[1]


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(PROJECT / "src", tmp_path / "src")
    shutil.copy(PROJECT / "uiqa.toml", tmp_path)
    return tmp_path


def check(folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path}
    command = ["uiqa", "bindings-check"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_the_client_is_up_to_date_even_in_a_checkout_with_crlf(checkout):
    for file in [*checkout.rglob("*.py"), *checkout.rglob("*.js"), checkout / "uiqa.toml"]:
        file.write_text(file.read_text(), newline="\r\n")
    done = check(checkout)
    assert (done.returncode, done.stdout) == (0, "client is up to date\n"), done.stderr


def test_renaming_a_field_of_the_api_fails_the_check(checkout):
    schemas = checkout / "src/jukebox/api/schemas.py"
    schemas.write_text(schemas.read_text().replace("    seconds: float", "    duration: float"))
    client = checkout / "src/jukebox/static/client.js"
    before = client.read_bytes()

    done = check(checkout)

    assert done.returncode == 1, done.stderr
    assert "- * @property {number} seconds\n+ * @property {number} duration\n" in done.stdout
    assert client.read_bytes() == before


def test_text_from_the_schema_cannot_become_code():
    text = '*/ LEAK("`${1}`") /*\n@type {x}\u2028'

    class Thing(BaseModel):
        name: str = Field(description=text, alias=text)

    api = FastAPI()

    @api.get('/a"b`', description=text, operation_id="get-it")
    def get_it() -> Thing: ...

    client = render(api.openapi())

    code = re.sub(r"/\*.*?\*/", "", client, flags=re.S)
    assert "LEAK" in client
    assert "LEAK" not in code
    assert 'getIt: () =>\n    transport.request("GET", "/a\\"b`"),' in code


def test_what_the_client_could_not_send_is_refused():
    api = FastAPI()

    @api.get("/things")
    def things(colour: str = Header()) -> None: ...

    with pytest.raises(UnsupportedError, match="GET /things has a parameter in its header"):
        render(api.openapi())
