"""What `nox -s install` runs in a venv that holds nothing but devstack and its dependencies."""

import subprocess
import sys
from pathlib import Path

import httpx2

import devstack
from devstack.llm import ScriptedLLM

app = devstack.Assembly()


@app.layer
def api(files):
    def whoami(environ, start_response):
        start_response("200 OK", [])
        return [devstack.current_identity().user.encode()]

    return whoami


server = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
app.add(devstack.process("files", server, cwd="{dir}", ready=devstack.Ready.http()))
app.add(devstack.jwt_auth())
app.add(devstack.http_server({"/": api}))

if __name__ == "__main__":
    assert Path(devstack.__file__).is_relative_to(sys.prefix)
    assert Path(devstack.__file__).with_name("py.typed").exists()
    with app.assemble() as stack:
        assert stack.client().get("/").text == "dev"
        assert stack.client(token=None).get("/").status_code == 401
    with ScriptedLLM("Hello.") as model:
        asked = {"model": "any", "input": "Hi"}
        assert "Hello." in httpx2.post(f"{model.url}/responses", json=asked, trust_env=False).text

    Path("empty.toml").touch()
    command = [Path(sys.executable).with_name("devstack"), "up", "main_job:app", "--dev"]
    with subprocess.Popen([*command, "--reload", "--config", "empty.toml"], stdout=-1) as up:
        ready = b"devstack: ready\n" in up.stdout
        up.terminate()
        assert (ready, up.communicate()[0], up.returncode) == (True, b"devstack: stopped\n", 0)
    print("devstack booted, served and closed a stack")
