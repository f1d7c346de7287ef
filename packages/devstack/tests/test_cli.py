import contextlib
import json
import re
import signal
import subprocess
import sys

import httpx2
import psutil
import pytest

from devstack import Assembly, jwt_auth
from devstack._cli.main import main
from devstack._common.ports import free_port

SHOP = """
import asyncio, dataclasses, sys
from starlette.responses import PlainTextResponse
from devstack import *

@dataclasses.dataclass
class Config:
    greeting: str = "hello"
    fault: str = ""
    auth: AuthConfig = AuthConfig()

app = Assembly(config=Config)
app.add(Slot("store", [Layer("memory", lambda: 1), Layer("disk", lambda: 2)], default="memory"))

@app.layer
async def db(config, store):
    yield
    print("db closed", flush=True)

@app.layer
async def api(config, db):
    async def crash():
        raise SystemExit if config.fault == "exit" else LookupError("in the background")
    if config.fault == "start":
        raise LookupError("at the start")
    if config.fault == "hang":
        print("hanging", flush=True)
        await asyncio.Event().wait()
    if config.fault in ("crash", "exit"):
        task = asyncio.create_task(crash())
    async def api(scope, receive, send):
        await PlainTextResponse(config.greeting + " v1")(scope, receive, send)
    return api

app.add(process("idle", [sys.executable, "-c", "import signal; signal.pause()"]))
app.add(jwt_auth())
app.add(http_server({"/": api}))
"""


@pytest.fixture(autouse=True)
def project(pytester):
    pytester.makepyfile(shop=SHOP)
    return pytester.path


@pytest.fixture
def up(project, until):
    class Up(subprocess.Popen):
        def sees(self, pattern, count=1):
            """Wait until the output has matched so many times, and return the last match."""
            return until(lambda: re.findall(pattern, self.output(), re.M)[count - 1 :])[-1]

        def output(self):
            return (project / "output").read_text()

        def get(self, path="/", token=None, host="localhost"):
            headers = {
                "Host": host,
                "Authorization": f"Bearer {token or self.sees('^token: (.*)')}",
            }
            with httpx2.Client(trust_env=False, verify=False) as client:
                return client.get(self.sees("^http: (.*)") + path, headers=headers)

    def up(*arguments, config=None):
        if config is not None:
            (project / "shop.toml").write_text(config)
            arguments += ("--config", "shop.toml")
        with (project / "output").open("w") as output:
            run = Up(
                [sys.executable, "-m", "devstack", "up", "shop:app", *arguments],
                stdout=output,
                stderr=output,
                # A shell starts background jobs with SIGINT ignored.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
        running.enter_context(run)
        running.callback(run.terminate)
        return run

    with contextlib.ExitStack() as running:
        yield up


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_up_serves_until_a_signal_and_then_closes_cleanly(up, alive, stop):
    port = free_port()
    run = up("--dev", "--port", str(port), config='greeting = "hi"')
    assert run.sees("^sign in: (.*)") == f"http://127.0.0.1:{port}/_devstack/sign-in"
    assert run.get().text == "hi v1"
    run.send_signal(stop)
    assert run.wait() == 0
    assert run.output().endswith("db closed\ndevstack: stopped\n")
    assert not alive(int(run.sees(r"^idle: pid (\d+)")))


def test_production_boots_on_a_providers_keys_and_prints_no_token(up):
    provider = Assembly()
    provider.add(jwt_auth(issuer="i", audience="a"))
    with provider.assemble() as stack:
        auth = stack["auth"]
        run = up(config=f'[auth]\njwks_url = "{auth.jwks_url}"\nissuer = "i"\naudience = "a"')
        run.sees("^devstack: ready")
        assert run.get(token=auth.token, host="shop.example").text == "hello v1"
        assert run.get(token=auth.mint(wrong_key=True)).status_code == 401
    assert not re.search("^(token|sign in):", run.output(), re.M)


def test_a_signal_during_boot_closes_what_had_started(up):
    run = up("--dev", config='fault = "hang"')
    run.sees("^hanging")
    run.terminate()
    assert run.wait() == 0
    assert "db closed" in run.output()


def test_a_failed_boot_shows_the_applications_traceback(up):
    run = up("--dev", config='fault = "start"')
    assert run.wait() == 2
    assert re.search(r"(?s)db closed.*shop\.py.*at the start.*starting layer 'api'", run.output())


def test_a_crash_shows_in_readyz_and_in_the_exit_status(up):
    run = up("--dev", config='fault = "crash"')
    run.sees("layer 'api' crashed")
    assert run.get("/readyz").status_code == 503
    run.terminate()
    assert run.wait() == 1


@pytest.mark.parametrize("fault", ["crash", "exit"])
def test_a_crash_ends_a_stack_that_has_no_server_to_report_it(up, fault):
    assert up("--dev", "--skip", "http", config=f'fault = "{fault}"').wait() == 1


def test_dev_refuses_a_public_address_in_one_message(up):
    run = up("--dev", "--host", "0.0.0.0")
    assert run.wait() == 2
    assert "only loopback is allowed" in run.output()
    assert "Traceback" not in run.output()


def test_reload_follows_code_and_config_on_one_port_and_outlasts_a_mistake(up, project, alive):
    run = up("--dev", "--reload", config="")
    url = run.sees("^http: (.*)")

    (project / "shop.py").write_text("not python")
    run.sees("waiting for a change")
    (project / "shop.py").write_text(SHOP.replace("v1", "version 2"))
    assert run.sees("^http: (.*)", 2) == url
    assert run.get(token=run.sees("^token: (.*)", 2)).text == "hello version 2"
    (project / "shop.toml").write_text('greeting = "hi"')
    assert run.get(token=run.sees("^token: (.*)", 3)).text == "hi version 2"

    family = psutil.Process(run.pid).children(recursive=True)
    run.terminate()
    assert run.wait() == 0
    assert run.output().count("db closed") == 3
    assert not any(alive(member.pid) for member in family)


def test_nothing_outlives_a_reloader_that_is_killed(up, alive, until):
    run = up("--dev", "--reload")
    run.sees("^devstack: ready")
    family = psutil.Process(run.pid).children(recursive=True)
    assert len(family) == 4  # The stack and its program, each under a warden.
    run.kill()
    until(lambda: not any(alive(member.pid) for member in family))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("up shop:app", "uses the dev driver"),
        ("up shop:app --skip auth", r"auth layer is absent \(skipped\)"),
        ("up shop:app --dev --skip dbb", "Did you mean 'db'"),
        ("up shop:app --dev --config gone.toml", "gone.toml: No such file"),
        ("plan shop:app --driver store=tape", "known drivers are: disk, memory"),
        ("plan shops.stack:app", "No module named 'shops'"),
        ("plan shop:apps", "Did you mean 'app'"),
        ("plan shop:Config", "not a devstack Assembly"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(capsys, arguments, message):
    assert main(arguments.split()) == 2
    assert re.fullmatch(f"devstack: .*{message}.*\n", capsys.readouterr().err)


@pytest.mark.parametrize("arguments", ["", "up shop", "up a:b --port 70000", "plan a:b --driver x"])
def test_bad_arguments_get_the_usage(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments.split())
    assert capsys.readouterr().err.startswith("usage:")


@pytest.mark.parametrize("target", ["shop:apps", "broken:app"])
def test_with_json_an_error_is_json_too(pytester, capsys, target):
    pytester.makepyfile(broken="import missing_dependency")
    assert main(["plan", target, "--json"]) == 2
    assert json.loads(capsys.readouterr().out)["ok"] is False


def test_a_module_that_fails_to_import_shows_its_traceback(pytester, capsys):
    pytester.makepyfile(broken="import missing_dependency")
    assert main(["plan", "broken:app"]) == 2
    first_frame = capsys.readouterr().err.splitlines()[1]
    assert 'broken.py", line 1' in first_frame


@pytest.mark.parametrize(
    ("mount", "output"),
    [
        ("shops:api", "devstack: No module named 'shops'\n"),
        ("json:api", "devstack: module 'json' has no attribute 'api'."),
        ("unfinished:api", r'  File ".*unfinished.py", line 1'),
        ("broken:api", r'Traceback .*\n  File ".*broken.py", line 1'),
    ],
)
def test_a_mount_that_cannot_be_imported_shows_none_of_our_frames(up, pytester, mount, output):
    shop = f"from devstack import *\napp = Assembly()\napp.add(http_server({{'/': {mount!r}}}))"
    pytester.makepyfile(shop=shop, broken="import missing_dependency", unfinished="api = (")
    run = up()
    assert run.wait() == 2
    assert re.match(output, run.output())


def test_up_gives_a_programs_address_and_does_not_log_its_probes(up, pytester):
    pytester.makepyfile(
        shop="""
        import sys
        from devstack import *
        app = Assembly()
        files = [sys.executable, "-m", "http.server", "--bind", "127.0.0.1", "{port}"]
        app.add(process("files", files, ready=Ready.http()))
        """
    )
    run = up()
    run.sees("^devstack: ready")
    (port,) = re.findall(r"^files: 127.0.0.1:(\d+), pid \d+", run.output(), re.M)
    assert httpx2.get(f"http://127.0.0.1:{port}/shop.py", trust_env=False).is_success
    assert "HTTP Request" not in run.output()


def test_spaces_or_commas_part_the_names_of_layers(capsys):
    assert main(["plan", "shop:app", "--skip", "idle", "--only", "db,auth", "idle"]) == 0
    assert "idle   absent: skipped" in capsys.readouterr().out


def test_plan_shows_order_drivers_and_skips(capsys):
    assert main(["plan", "shop:app", "--skip", "api,idle", "--driver", "store=disk"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "store  driver disk",
        "db     needs store",
        "api    absent: skipped",
        "idle   absent: skipped",
        "auth   driver dev",
        "http   absent: needs 'api', which is absent: skipped",
    ]


def test_plan_prints_json_and_mermaid(capsys):
    main(["plan", "shop:app", "--only", "db", "--json"])
    assert json.loads(capsys.readouterr().out)["layers"][1] == {
        "name": "db",
        "action": "build",
        "needs": ["store"],
        "driver": None,
        "why": None,
    }
    main(["plan", "shop:app", "--mermaid"])
    assert '    n0["store (memory)"]\n    n1["db"]\n    n1 --> n0\n' in capsys.readouterr().out
