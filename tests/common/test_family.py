"""What all five tools do alike: their public names, their errors and their command lines."""

import inspect
import json
import os
import pty
import re
import subprocess
import sys
import typing
from importlib import import_module
from pathlib import Path

import pytest

from socksharness import Proxy

BASE_ERRORS = {
    "dbfixtures": "DbfixturesError",
    "devstack": "DevstackError",
    "skill_check": "CheckError",
    "socksharness": "SocksharnessError",
    "uiqa": "UiqaError",
}
MODULES = [*BASE_ERRORS, "dbfixtures.django", "devstack.agent", "socksharness.seams"]


def tool_of(thing):
    return str(getattr(thing, "__module__", None)).partition(".")[0]


def exported(module):
    holder, _, name = module.partition(".")
    found = getattr(import_module(holder), name) if name == "seams" else import_module(module)
    return {name: getattr(found, name) for name in found.__all__}


def public_callables(module):
    """Yield each exported class and function, and each public method and property of ours."""
    for name, thing in exported(module).items():
        if (inspect.isclass(thing) or inspect.isfunction(thing)) and tool_of(thing) in BASE_ERRORS:
            yield name, thing
        for base in thing.__mro__ if inspect.isclass(thing) else ():
            for attribute, member in [*vars(base).items()] if tool_of(base) in BASE_ERRORS else ():
                function = next(
                    filter(
                        None, (getattr(member, way, None) for way in ("fget", "__func__", "func"))
                    ),
                    member,
                )
                if attribute[0] != "_" and inspect.isfunction(function):
                    yield f"{name}.{attribute}", function, thing


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_a_docstring(module):
    def is_documented(name, thing, owner=None):
        if owner is not None:  # A method that fills in another library's interface has its text.
            return thing.__doc__ or inspect.getdoc(getattr(owner, name.partition(".")[2], None))
        # A dataclass or a named tuple without a docstring is given its signature for one.
        return thing.__doc__ and not thing.__doc__.startswith(f"{thing.__name__}(")

    assert [each[0] for each in public_callables(module) if not is_documented(*each)] == []


@pytest.mark.parametrize("module", MODULES)
def test_every_type_of_ours_that_a_public_call_returns_is_exported(module):
    tool = module.partition(".")[0]
    known = [
        thing for each in MODULES if each.startswith(tool) for thing in exported(each).values()
    ]

    def classes(hint):
        for part in [*typing.get_args(hint), *(hint if isinstance(hint, list) else ())]:
            yield from classes(part)
        if inspect.isclass(origin := typing.get_origin(hint) or hint) and tool_of(origin) == tool:
            yield origin

    hidden = set()
    for name, thing, *_ in public_callables(module):
        hints = {"return": thing.__annotations__.get("return")} if inspect.isfunction(thing) else {}
        if inspect.isclass(thing):
            hints = {k: v for k, v in inspect.get_annotations(thing).items() if k[0] != "_"}
        for hint in hints.values():
            if isinstance(hint, str):
                namespace = vars(sys.modules[inspect.unwrap(thing).__module__])
                hint = [namespace.get(word) for word in re.findall(r"\w+", hint)]
            hidden |= {f"{name}: {each.__name__}" for each in classes(hint) if each not in known}
    assert hidden == set()


@pytest.mark.parametrize("module", MODULES)
def test_every_error_has_the_tools_base_unless_it_is_a_failed_check(module):
    tool = module.partition(".")[0]
    base = exported(tool)[BASE_ERRORS[tool]]
    errors = [
        e for e in exported(module).values() if inspect.isclass(e) and issubclass(e, Exception)
    ]
    assert [e for e in errors if issubclass(e, base) == issubclass(e, AssertionError)] == []


def command(tool, *arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, "-m", tool, *arguments], **options)


CANNOT_RUN = {
    "dbfixtures": ["digest", "absent.db"],
    "devstack": ["plan", "absent:app"],
    "skill_check": ["absent.md"],
    "socksharness": ["check-server"],
    "uiqa": ["snapshot"],
}


@pytest.mark.parametrize("mistake", [[], ["--no-such-option"]])
@pytest.mark.parametrize("tool", BASE_ERRORS)
def test_a_command_that_cannot_run_says_why_to_people_and_to_programs(tool, mistake, tmp_path):
    plain = command(tool, *CANNOT_RUN[tool], *mistake, cwd=tmp_path)
    assert (plain.returncode, plain.stdout) == (2, "")
    assert "Traceback" not in plain.stderr
    as_json = command(tool, *CANNOT_RUN[tool], *mistake, "--json", cwd=tmp_path)
    assert (as_json.returncode, as_json.stderr) == (2, plain.stderr)
    answer = json.loads(as_json.stdout)
    assert answer["ok"] is False
    assert answer["error"].splitlines()[0] in plain.stderr


@pytest.mark.parametrize("tool", BASE_ERRORS)
def test_the_help_gives_the_exit_statuses_and_the_manual(tool):
    text = command(tool, "--help").stdout
    assert re.search(r"^exit status: 0 fine, 1 .+, 2 could not ", text, re.M)
    assert Path(text.rpartition("manual for agents: ")[2].strip()).is_file()
    assert command(tool, "--version").stdout.startswith(f"{tool.replace('_', '-')} 0.")


@pytest.mark.parametrize("no_colour", ["", "1"])
@pytest.mark.parametrize("tool", ["skill_check", "socksharness"])
def test_a_terminal_gets_colour_unless_no_color_is_set(tool, no_colour, tmp_path):
    (tmp_path / "Makefile").write_text("test:\n")
    (tmp_path / "README.md").write_text("Run `make tests`.\n")
    env = os.environ | {"NO_COLOR": no_colour, "TERM": "xterm"}
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as terminal, os.fdopen(theirs, "wb") as output, Proxy() as proxy:
        check = ["check-server", f"{proxy.host}:{proxy.port}", "--case", "udp-fragment"]
        run = command(tool, *check * (tool == "socksharness"), cwd=tmp_path, env=env, stdout=output)
        assert run.returncode in (0, 1), run.stderr
        assert (b"\x1b[" in terminal.read(4096)) == (not no_colour)


def test_what_only_linux_has_is_used_only_behind_the_seam():
    only_linux = re.compile(
        r"\b(?:waitid|prctl|prlimit|pidfd_\w+)\b|(?:open|dir|link|Path)\(f?\"/proc"
    )
    folders = [Path(import_module(tool).__file__).parent for tool in BASE_ERRORS]
    files = {
        file.resolve() for top in folders for part in top.glob("*/") for file in part.rglob("*.py")
    }
    files |= {file for top in folders for file in top.glob("*.py")}
    users = {"/".join(file.parts[-2:]) for file in files if only_linux.search(file.read_text())}
    assert users == {"warden/family.py", "system/linux.py"}
