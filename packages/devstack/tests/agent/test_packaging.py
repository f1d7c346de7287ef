import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx2

import devstack.agent

UP = [sys.executable, "-m", "devstack", "up", "devstack.agent:runtime"]


def test_every_public_name_exists_and_no_module_is_public():
    assert all(hasattr(devstack.agent, name) for name in devstack.agent.__all__)
    assert all(p.name.startswith("_") for p in Path(devstack.agent.__file__).parent.iterdir())


def test_a_missing_extra_names_the_third_party_packages(python):
    code = "import sys; sys.modules['mcp'] = sys.modules['yaml'] = None; import devstack.agent"
    run = subprocess.run(python(code), capture_output=True, text=True)
    assert run.stderr.endswith("needs the extra 'agent'; install mcp pyyaml\n")


def test_devstack_up_boots_the_runtime_from_a_file(tmp_path, control, start, until):
    (tmp_path / "mine.py").write_text(
        "from devstack.agent import CallTool, Finish, Script\n"
        "def deploy(): return 'live'\n"
        "planner = Script(CallTool('deploy'), lambda ctx: Finish(ctx.observations[0].result))\n"
    )
    (tmp_path / "agent.toml").write_text(
        'catalog.functions = ["mine:deploy"]\nplanner.use = "mine:planner"\n'
        'tools.deploy.approval = true\nstate.path = "state.db"\n'
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*UP, "--config", "agent.toml", "--dev"], cwd=tmp_path, **pipes) as up:
        try:
            said = {}
            while "devstack" not in said:
                line = up.stdout.readline()
                assert line, up.stderr.read()
                said.update([line.strip().partition(": ")[::2]])
            headers = {"Authorization": f"Bearer {said['token']}"}
            with httpx2.Client(base_url=said["http"], headers=headers, trust_env=False) as client:
                task_id = start(client)
                task = lambda: client.get(f"/v1/tasks/{task_id}").json()  # noqa: E731
                (gate,) = until(lambda: task()["gates"])
                control(client, "approve", task_id=task_id, pause_token=gate["pause_token"])
                assert until(lambda: task()["result"]) == "live"
        finally:
            up.send_signal(signal.SIGTERM)
            _, log = up.communicate()
    assert (up.returncode, '"name": "task.completed"' in log) == (0, True)


def test_without_dev_it_asks_for_production_auth(tmp_path):
    run = subprocess.run(UP, cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, "--dev" in run.stderr) == (2, True)


def test_the_example_agents_tests_pass(pytester):
    shutil.copytree(Path(__file__).parents[4] / "examples" / "helpdesk", pytester.path / "example")
    pytester.runpytest_subprocess("-W", "error", "-p", "no:asyncio").assert_outcomes(passed=4)


def test_each_handle_stands_for_the_runtimes_layer_of_its_name():
    layers, runtime = devstack.agent.layers, devstack.agent.runtime
    handles = {name: value for name, value in vars(layers).items() if not name.startswith("_")}
    with runtime.assemble(skip=[layers.http], override={layers.tools: []}) as stack:
        assert all(handle.name == name for name, handle in handles.items())
        assert all(stack.get(handle) is stack.get(name) for name, handle in handles.items())
        assert isinstance(stack[layers.events], devstack.agent.Events)
