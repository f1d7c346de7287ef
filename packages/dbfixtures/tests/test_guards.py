from pathlib import Path

import pytest

from dbfixtures import forbid_call, require_import


@pytest.fixture
def write(tmp_path):
    def write(name, content=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    write("pkg/__init__.py", "from .events import emit")
    write("pkg/events.py", "def emit(event=None): pass")
    write("pkg/wrapper.py", "from pkg import emit\ndef send(): emit()")
    write("pkg/sub/__init__.py")
    return write


def test_the_examples_run(run_examples):
    run_examples(Path(__file__).parents[3] / "docs/dbfixtures/guards.md")


@pytest.mark.parametrize(
    "source",
    [
        "import pkg.signals",
        "import os, pkg.signals as s",
        "import pkg.signals.orders",
        "from pkg import other, signals as s",
        "from pkg.signals import x",
        "from pkg.signals import *",
        "from .. import signals",
        "from ..signals import x",
        "class App:\n def ready(self):\n  import pkg.signals",
        "try: import pkg.signals\nexcept ImportError: pass",
        "if TYPE_CHECKING: pass\nelse: import pkg.signals",
        "if not TYPE_CHECKING: import pkg.signals",
        "if TYPE_CHECKING or debug: import pkg.signals",
        "raise SystemExit('\\d')\nimport pkg.signals",
        b"\xef\xbb\xbfimport pkg.signals\r\n",
        b"# coding: latin-1\nimport pkg.signals  # \xf8",
    ],
)
def test_every_form_of_import_counts(write, source):
    require_import(write("pkg/sub/app.py", source), "pkg.signals")


@pytest.mark.parametrize(
    "source",
    [
        "",
        "# import pkg.signals",
        "'import pkg.signals'",
        "import pkg",
        "import pkg.signals_old",
        "import other.pkg.signals",
        "from pkg import *",
        "from pkg import other as signals",
        "from . import signals",
        "from ... import signals",
    ],
)
def test_a_lost_import_fails(write, source):
    with pytest.raises(AssertionError, match=r"app\.py does not import pkg\.signals"):
        require_import(write("pkg/sub/app.py", source), "pkg.signals")


@pytest.mark.parametrize(
    "block",
    [
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:",
        "import typing as t\nif t.TYPE_CHECKING:",
        "from typing import TYPE_CHECKING as TC\nif TC:",
        "import typing; checking = typing.TYPE_CHECKING\nif checking and new:",
        "TYPE_CHECKING = False\nif TYPE_CHECKING:",
        "if not TYPE_CHECKING: pass\nelse:",
        "if old: pass\nelif TYPE_CHECKING:",
        "\nif False:",
    ],
)
def test_an_import_that_never_runs_fails(write, block):
    with pytest.raises(AssertionError, match=r"app\.py:2: .* never runs"):
        require_import(write("pkg/app.py", f"{block} import pkg.signals"), "pkg.signals")


@pytest.mark.parametrize("file", ["pkg/__init__.py", "src/pkg/app.py", "x/pkg/src/pkg/app.py"])
def test_relative_imports_resolve_in_regular_and_namespace_packages(write, file):
    require_import(write(file, "from . import signals"), "pkg.signals")


@pytest.mark.parametrize(
    "source",
    [
        "import pkg\npkg.emit()",
        "import pkg.other\npkg.emit()",
        "import pkg as p\np.emit()",
        "from pkg import emit as e\ne()",
        "from pkg import *\nemit()",
        "from .. import emit\nemit()",
        "from ..events import emit\nemit()",
        "from pkg import events\nevents.emit()",
        "from pkg.wrapper import emit\nemit()",
        "from pkg.wrapper import *\nemit()",
        "import pkg\np = pkg; e: object = p.emit\ne()",
        "import pkg\na, b = print, pkg.emit\nb()",
        "import pkg\ndef f(e=None):\n e = e or pkg.emit\n e()",
        "import pkg\ndef f(e=pkg.emit): e()",
        "import pkg\nif e := pkg.emit: e()",
        "def f():\n from pkg import emit\n return lambda: emit()",
        "def f():\n global e\n from pkg import emit as e\ndef g(): e()",
        "from pkg import emit\nclass A:\n def emit(self): emit()",
        "from pkg import emit\ndef f(emit=emit()): pass",
        "from pkg import emit\n[emit for emit in ()]\nf'{emit()}'",
        "try: from pkg import emit\nexcept ImportError: emit = None\nemit()",
        "import pkg\nx = pkg.emit()" + " + 1" * 1500,
    ],
    ids=lambda source: source[:70],
)
def test_a_call_under_any_alias_fails(write, tmp_path, source):
    file = write("pkg/sub/app.py", source)
    with pytest.raises(AssertionError) as raised:
        forbid_call(tmp_path, "pkg.emit", allow=["pkg/wrapper.py"])
    rule, call = str(raised.value).splitlines()
    assert rule == "pkg.emit may be called only from pkg/wrapper.py:"
    assert call.startswith(f"  {file}:{len(source.splitlines())}: ")


@pytest.mark.parametrize("decorator", ["@emit", "@emit('x')"])
def test_a_decorator_is_a_call(write, decorator):
    file = write("app.py", f"from pkg import emit\n{decorator}\ndef f(): pass")
    with pytest.raises(AssertionError, match=r"must not be called:\n.*app\.py:2: emit\(...\)$"):
        forbid_call(file, "pkg.emit")


@pytest.mark.parametrize(
    "source",
    [
        "from pkg.wrapper import send\nsend()",
        "from pkg import emit  # emit()\n'emit()'",
        "from other import emit\nemit()",
        "from pkg import emit\nsocket.emit()",
        "from pkg import emit\ndef f(emit): emit()",
        "from pkg import emit\ndef f():\n emit = make()\n emit()",
        "from pkg import emit\n[emit() for emit in hooks]",
        "from pkg import *\ndef emit(): pass\nemit()",
        "def f():\n from pkg import emit\ndef g(): emit()",
        "node = node.parent\nnode.emit()",
    ],
)
def test_other_things_of_the_same_name_pass(write, tmp_path, source):
    write("pkg/sub/app.py", source)
    forbid_call(tmp_path, "pkg.emit", allow=["pkg/wrapper.py"])


def test_a_builtin_can_be_forbidden(write):
    with pytest.raises(AssertionError, match="print"):
        forbid_call(write("app.py", "print()"), "builtins.print")


def test_allow_takes_files_folders_and_globs(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for entry in "wrapper.py", "pkg/wrapper.py", tmp_path / "pkg/wrapper.py", "**/wrap*.py":
        forbid_call("pkg", "pkg.emit", allow=[entry])
    forbid_call(".", "pkg.emit", allow="pkg")
    write("pkg/sub/wrapper.py", "import pkg\npkg.emit()")
    with pytest.raises(AssertionError, match=r"sub/wrapper\.py:2"):
        forbid_call("pkg", "pkg.emit", allow=["wrapper.py"])


def test_installed_code_inside_the_tree_is_skipped(write, tmp_path):
    write("env/pyvenv.cfg")
    for folder in "env/bin", ".tox", "node_modules", "lib/site-packages":
        write(f"{folder}/old.py", "print 'Python 2'")
    forbid_call(tmp_path, "pkg.emit", allow=["pkg/wrapper.py"])


@pytest.mark.parametrize(
    ("tree", "function", "allow", "message"),
    [
        ("absent", "pkg.emit", [], "cannot read .*absent"),
        ("docs", "pkg.emit", [], "no Python files"),
        ("broken", "pkg.emit", [], r"app\.py:2: does not parse"),
        ("pkg", "pkg.emit", ["moved.py"], "'moved.py', which matches no Python file"),
        ("pkg", "pkg.emitt", [], "misspelt"),
        ("pkg", "pgk.emit", ["wrapper.py"], "misspelt"),
        ("pkg", "emit", [], "with its module"),
        ("pkg", "pkg.emit()", [], "not an absolute dotted name"),
    ],
)
def test_forbid_call_cannot_pass_by_checking_nothing(
    write, tmp_path, tree, function, allow, message
):
    write("docs/index.md")
    write("broken/app.py", "\ndef")
    with pytest.raises(ValueError, match=message):
        forbid_call(tmp_path / tree, function, allow=allow)


def test_require_import_needs_a_file_that_parses(write, tmp_path):
    with pytest.raises(ValueError, match="cannot read"):
        require_import(tmp_path / "absent.py", "pkg.signals")
    with pytest.raises(ValueError, match="does not parse"):
        require_import(write("app.py", "import pkg.signals\ndef"), "pkg.signals")
