import json
import random
import shutil
import subprocess

import pytest

FILES = {
    "Taskfile.dist.yaml": """
        version: '3'
        includes:
          web: {taskfile: ./site, aliases: [w], excludes: [publish]}
          tools: {taskfile: '{{.TASKFILE_DIR}}/ci/tools.yml', flatten: true}
          hidden: {taskfile: ci/tools.yml, internal: true}
          mine: {taskfile: local.yml, optional: true}
          far: https://example.com/Taskfile.yml
        x-quiet: &quiet {internal: true}
        tasks:
          compile: {aliases: [c], cmds: [go build]}
          prepare: {<<: *quiet}
          start:*: echo {{.MATCH}}
          on:
    """,
    "site/Taskfile.yml": "tasks: {default: x, bundle: {aliases: [b]}, publish: x, ':top': x}",
    "ci/tools.yml": "tasks: {vet: x}",
}


@pytest.mark.parametrize(
    ("arguments", "verdicts"),
    [
        ("compile c gone", {"compile": "exists", "c": "exists", "gone": "missing"}),
        ("-p -C 2 compile OS=linux -- gone", {"compile": "exists"}),
        ("web w:b web:gone", {"web": "exists", "w:b": "exists", "web:gone": "missing"}),
        ("web:publish top", {"web:publish": "missing", "top": "exists"}),
        ("vet tools:vet", {"vet": "exists", "tools:vet": "missing"}),
        ("prepare hidden:vet", {"prepare": "missing", "hidden:vet": "missing"}),
        ("start:api", {"start:api": "exists"}),
        ("mine:sync far:sync", {"mine:sync": "unknown", "far:sync": "unknown"}),
        ("-d site bundle compile", {"bundle": "exists", "compile": "missing"}),
        ("-d ci compile", {"compile": "exists"}),
        ("-t ci/tools.yml -d site vet", {"vet": "exists"}),
        ("--taskfile=site bundle", {"bundle": "exists"}),
        ("add milk", {"add": "unknown", "milk": "unknown"}),
        ("--global gone", {}),
        ("12 done", {}),
        ("= spawn", {}),
    ],
)
def test_a_command_is_read_as_task_reads_it(repo, arguments, verdicts):
    assert repo.verdicts({**FILES, "README.md": f"`task {arguments}`"}) == verdicts


def test_without_a_taskfile_it_is_an_english_word(repo):
    assert repo.verdicts({"AGENTS.md": "`task scheduler`"}) == {}


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("tasks: [a", "is not YAML"),
        ("- a", "must have a mapping at its top level"),
        ("tasks: [a]", "must have a mapping at tasks"),
        ("includes: {again: .}", "makes a cycle"),
    ],
)
def test_a_malformed_taskfile_gets_one_message(repo, text, fault):
    report = repo.check({"Taskfile.yml": text, "README.md": "`task vet`, `task fmt`"})
    assert [fault in problem.message for problem in report.problems] == [True]


@pytest.fixture(scope="module")
def real_task():
    program = shutil.which("go-task") or shutil.which("task")
    usage = program and subprocess.run([program, "--help"], capture_output=True, text=True)
    if not usage or "Taskfile" not in usage.stdout + usage.stderr:
        pytest.skip("Task is not installed")
    return program


@pytest.mark.parametrize("seed", range(4))
def test_generated_includes_agree_with_real_task(repo, real_task, seed):
    choose = random.Random(seed).choice
    for n in range(4):
        tasks = {
            f"job{n}{m}": choose([{}, {"aliases": [f"alias{n}{m}"]}, {"internal": True}])
            for m in range(3)
        }
        option = choose([{}, {"flatten": True}, {"aliases": ["x"]}, {"excludes": [f"job{n + 1}0"]}])
        includes = {"in": {"taskfile": f"part{n + 1}.yml", **option}} if n < 3 else {}
        content = {"version": "3", "includes": includes, "tasks": tasks}
        repo.write({f"part{n}.yml" if n else "Taskfile.yml": json.dumps(content)})
    listed = json.loads(subprocess.check_output([real_task, "--list-all", "--json", "--no-status"]))
    real = {name for task in listed["tasks"] for name in (task["name"], *task["aliases"])}
    names = real | {
        f"{'in:' * depth}{kind}{n}{m}"
        for depth in range(4)
        for kind in ("job", "alias")
        for n in range(4)
        for m in range(3)
    }
    verdicts = repo.verdicts({"README.md": "\n\n".join(f"`task {name}`" for name in names)})
    assert verdicts == {name: "exists" if name in real else "missing" for name in names}
