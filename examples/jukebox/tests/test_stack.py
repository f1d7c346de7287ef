import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from jukebox.samples import write_samples
from jukebox.stack import Config, app

PROJECT = Path(__file__).parent.parent


@pytest.mark.parametrize("path", ["/v1/tracks", "/v1/playlists", "/v1/scan", "/v1/events"])
def test_the_api_needs_a_token(stack, path):
    assert stack.client(token=None).get(path).status_code == 401


@pytest.mark.parametrize("path", ["/", "/static/api.js", "/healthz", "/readyz"])
def test_the_page_and_the_probes_need_none(stack, path):
    assert stack.client(token=None).get(path).status_code == 200


def test_the_schema_names_operations_after_their_handlers(client):
    paths = client.get("/v1/openapi.json").json()["paths"]
    assert paths["/tracks"]["get"]["operationId"] == "list_tracks"


def test_a_used_stack_leaves_no_thread_and_no_folder():
    before = set(threading.enumerate())

    with app.assemble() as stack:
        home = stack["home"]
        write_samples(stack["music"])
        client = stack.client()
        with client.sse("/v1/events") as events:
            client.post("/v1/scan")
            assert any(event.event == "scan.finished" for event in events)
        assert client.get("/v1/tracks").json()["total"] == 5

    assert set(threading.enumerate()) - before == set()
    assert not home.exists()


def test_a_configured_home_keeps_its_data_over_a_restart(tmp_path):
    config = Config(home=tmp_path / "home")
    with app.assemble(config) as stack:
        created = stack.client().post("/v1/playlists", json={"name": "Kept"}).json()

    with app.assemble(config) as stack:
        assert stack.client().get("/v1/playlists").json() == [created]


def test_the_sample_config_loads():
    assert app.load_config(PROJECT / "jukebox.toml") == Config(home=Path(".jukebox"))


def test_the_demo_runs():
    demo = subprocess.run(
        [sys.executable, "-W", "error", PROJECT / "demo.py"], capture_output=True, text=True
    )

    assert demo.returncode == 0, demo.stderr
    assert "without a token -> 401" in demo.stdout
    assert "with the dev token -> 200" in demo.stdout
    tools = re.findall(r"^([\w-]+): ", demo.stdout, re.M)
    assert tools == ["devstack", "socksharness", "dbfixtures", "uiqa", "skill-check"]
    assert re.search(r"(?s)rows: tracks: added .*Screenshot: .*png|installs one", demo.stdout)
