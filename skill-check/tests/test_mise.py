import json
import os
import random
import shutil
import subprocess

import pytest

FILES = {
    ".config/mise.toml": '[tasks]\nfmt = "x"\n[tasks."db:reset"]\nalias = ["wipe"]\nrun = "x"',
    "mise.ci.toml": 'tasks.upload = "x"',
    ".mise/tasks/docs/_default": "",
    ".mise/tasks/docs/serve.py": '# [MISE] alias="ds"',
    "api/mise.toml": '[task_config]\nincludes = ["more.toml", "bin"]',
    "api/more.toml": 'migrate = "x"',
    "api/bin/seed": "",
    "api/mise-tasks/unlisted": "",
    "far/mise.toml": '[task_config]\nincludes = ["git::https://example.com/a.git//tasks"]',
}


@pytest.mark.parametrize(
    ("arguments", "verdicts"),
    [
        ("run fmt gone", {"fmt": "exists"}),
        ("r wipe --hard ::: gone", {"wipe": "exists", "gone": "missing"}),
        ("tasks run -j 2 db:reset", {"db:reset": "exists"}),
        ("-E ci run upload", {"upload": "exists"}),
        ("run docs ::: ds", {"docs": "exists", "ds": "exists"}),
        ("run docs:serve", {"docs:serve": "exists"}),
        ("-C api run migrate ::: seed", {"migrate": "exists", "seed": "exists"}),
        ("run --cd api fmt ::: unlisted", {"fmt": "exists", "unlisted": "missing"}),
        ("-C far run gone", {"gone": "unknown"}),
        ("run //api:migrate", {}),
        ("install node", {}),
        ("exec -- tool run gone", {}),
    ],
)
def test_a_command_is_read_as_mise_reads_it(repo, arguments, verdicts):
    assert repo.verdicts({**FILES, "README.md": f"`mise {arguments}`"}) == verdicts


def test_a_folder_of_scripts_needs_no_configuration(repo):
    files = {"mise-tasks/pack.sh": "", "README.md": "`mise run pack ::: ship`"}
    repo.write(files)
    (repo.root / "mise-tasks/again").symlink_to(".")
    assert repo.verdicts() == {"pack": "exists", "ship": "missing"}


@pytest.mark.parametrize(("text", "line"), [("a = 1\n[tasks\n", 2), ("tasks = 3", 1)])
def test_malformed_configuration_gets_one_message(repo, text, line):
    report = repo.check({"mise.toml": text, "README.md": "`mise run fmt ::: vet`"})
    assert [(problem.path, problem.line) for problem in report.problems] == [("mise.toml", line)]


@pytest.mark.skipif(not shutil.which("mise"), reason="mise is not installed")
@pytest.mark.parametrize("seed", range(3))
def test_generated_tasks_agree_with_real_mise(repo, tmp_path, seed):
    choose = random.Random(seed).choice
    configs = ["mise.toml", ".mise.toml", "mise/config.toml", ".config/mise/conf.d/a.toml"]
    folders = ["mise-tasks", ".mise/tasks", ".config/mise/tasks", "tasks"]
    files = dict.fromkeys([*configs, "other.toml"], "")
    for n in range(20):
        if choose([True, False]):
            files[choose([*configs, "other.toml"])] += f'[tasks.job{n}]\nalias="j{n}"\nrun="true"\n'
        else:
            name = choose([f"job{n}", f"job{n}.sh", f"job{n}/_default", f"in/job{n}"])
            files[f"{choose(folders)}/{name}"] = f'#!/bin/sh\n#MISE alias="j{n}"\n'
    repo.write(files)
    for name in files:
        (repo.root / name).chmod(0o644 if name.endswith(".toml") else 0o755)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "home"),
        "MISE_OFFLINE": "1",
        "MISE_CEILING_PATHS": str(tmp_path),
        "MISE_TRUSTED_CONFIG_PATHS": str(repo.root),
    }
    listed = json.loads(subprocess.check_output(["mise", "tasks", "ls", "--json"], env=environment))
    real = {name.removesuffix(".sh") for t in listed for name in (t["name"], *t["aliases"])}
    names = [f"{start}{n}" for start in ("job", "in:job", "j") for n in range(20)]
    verdicts = repo.verdicts({"README.md": "\n\n".join(f"`mise run {name}`" for name in names)})
    assert verdicts == {name: "exists" if name in real else "missing" for name in names}
