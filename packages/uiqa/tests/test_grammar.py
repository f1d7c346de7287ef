import json
import shlex
import subprocess
import sys

import pytest

from uiqa import UiqaError
from uiqa._commands.table import COMMANDS, GRAMMAR
from uiqa._protocol import client

parse, parse_steps = GRAMMAR.parse, GRAMMAR.parse_steps


@pytest.mark.parametrize("example", [command.example for command in COMMANDS])
def test_each_commands_example_parses_and_is_in_its_help(example, capsys):
    name = parse(shlex.split(example)).command.name
    with pytest.raises(SystemExit):
        parse([name, "--help"])
    assert f"uiqa {example}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "arguments"),
    [
        ("up -- npm run -- --json -h", {"command": ["npm", "run", "--", "--json", "-h"]}),
        ("fill e5 --json -- --name", {"text": "--name"}),
        ("--name press press e5 --json Enter", {"target": "e5", "key": "Enter"}),
        ("call add --timeout 3 1 -2", {"arguments": ["1", "-2"], "timeout": 3}),
        ("emit a --via sse 1", {"payload": "1", "via": "sse"}),
        ("dialog -- accept -x", {"answer": "accept", "text": "-x"}),
    ],
)
def test_options_may_stand_anywhere_before_two_dashes(line, arguments):
    assert parse(line.split()).arguments.items() >= arguments.items()


@pytest.mark.parametrize(
    "line",
    [
        "fill e5 two words",
        "fill e5 -hh",
        "fill e5 'open",
        "click e5 --help",
        "click e5 --name b",
        "eval 1 --timeout nan",
        "snapshot --limit 0",
        "down",
        "batch",
        "uiqa",
    ],
)
def test_a_bad_step_is_refused_with_its_line(line):
    with pytest.raises(UiqaError, match=r"^line 3: "):
        parse_steps(["# A comment", "click #id", line])


def test_a_script_needs_a_step():
    with pytest.raises(UiqaError, match="no steps"):
        parse_steps(["", "# Nothing"])


def test_a_step_with_nothing_running_says_how_to_start(project):
    assert "uiqa up" in project.json("click", "e5", status=2)["error"]


def test_the_client_imports_only_what_is_built_in():
    code = "import os, sys; a = {*sys.modules}; import uiqa._cli.main; print(*{*sys.modules} - a)"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name for name in names if not name.startswith("uiqa")} <= {"_socket", "marshal"}


def test_the_client_knows_which_commands_of_the_table_are_local():
    assert set(client.LOCAL) == {command.name for command in COMMANDS if command.kind == "local"}


def test_parsing_a_command_imports_no_dependency():
    code = "import sys, uiqa._cli.local; print(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"msgspec", "playwright", "psutil", "yaml"}.isdisjoint(names)


def test_with_json_a_command_that_cannot_run_tells_both_a_program_and_a_person(project):
    done = project.run("--json", "click", "e5", status=2)
    assert done.stderr == f"uiqa: {json.loads(done.stdout)['error']}\n"
