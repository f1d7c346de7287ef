"""The contract of a command line: its statuses, errors, JSON and colour."""

import json
import os
import pty
import subprocess

import pytest

from common import console
from common.arguments import tool_parser


def raising(error):
    def command():
        raise error

    return command


@pytest.mark.parametrize("status", [0, 1])
def test_a_commands_own_status_is_kept(status):
    assert console.run("tool", [], lambda: status) == status


def test_a_mistake_is_one_message_with_its_notes(capsys):
    (error := KeyError()).add_note("Try another.")
    assert console.run("tool", [], raising(error), (KeyError,)) == 2
    assert tuple(capsys.readouterr()) == ("", "tool: KeyError()\nTry another.\n")


@pytest.mark.parametrize("error", [ZeroDivisionError("ours"), BrokenPipeError("a socket's")])
def test_a_fault_of_ours_has_a_traceback_and_is_no_failed_check(capsys, error):
    assert console.run("tool", [], raising(error)) == 2
    assert capsys.readouterr().err.startswith("Traceback")


def test_ctrl_c_is_quiet(capsys):
    assert console.run("tool", [], raising(KeyboardInterrupt())) == 130
    assert tuple(capsys.readouterr()) == ("", "")


@pytest.mark.parametrize("argv", ["--json", "--format json", "a --format=json -- b"])
def test_with_json_even_a_mistake_in_the_arguments_is_json(capsys, argv):
    parser = tool_parser("tool", "", "")
    with pytest.raises(SystemExit, match="2"):
        console.run("tool", argv.split(), lambda: parser.parse_args(["--odd"]))
    out, err = capsys.readouterr()
    usage, problem = "usage: tool [-h] [--version]", "unrecognized arguments: --odd"
    assert json.loads(out) == {"ok": False, "error": f"{problem}\n{usage}"}
    assert err == f"{usage}\ntool: error: {problem}\n"


@pytest.mark.parametrize("argv", [["run", "--", "--json"], ["fill", "use --json here"], ["json"]])
def test_what_only_looks_like_the_option_asks_for_no_json(argv):
    assert not console.wants_json(argv)


@pytest.mark.parametrize("lines", [1, 100_000])
def test_a_reader_that_has_gone_ends_the_command_quietly(python, lines):
    code = f"""
        import sys
        from common.console import run
        sys.stdin.read()
        sys.exit(run("tool", [], lambda: print("line\\n" * {lines}) or 0, (OSError,)))
        """
    command = python(code, stderr=subprocess.PIPE)
    command.stdout.close()
    command.stdin.close()
    assert (command.stderr.read(), command.wait()) == ("", 141)


def test_an_error_is_still_told_when_the_reader_of_its_json_has_gone(python):
    code = """
        import sys
        from common.console import run
        sys.stdin.read()
        sys.exit(run("tool", ["--json"], lambda: int("x"), (ValueError,)))
        """
    command = python(code, stderr=subprocess.PIPE)
    command.stdout.close()
    command.stdin.close()
    assert (command.stderr.read().count("\n"), command.wait()) == (1, 2)


@pytest.mark.parametrize(
    ("terminal", "env", "coloured"),
    [
        (True, {}, True),
        (True, {"NO_COLOR": ""}, True),
        (True, {"NO_COLOR": "0"}, False),
        (True, {"TERM": "dumb"}, False),
        (False, {}, False),
    ],
)
def test_colour_is_for_a_terminal_that_wants_it(python, terminal, env, coloured):
    code = "from common.console import wants_colour; raise SystemExit(wants_colour())"
    ours, theirs = pty.openpty() if terminal else os.pipe()
    try:
        assert python(code, stdout=theirs, env=env).wait() == coloured
    finally:
        os.close(ours)
        os.close(theirs)
