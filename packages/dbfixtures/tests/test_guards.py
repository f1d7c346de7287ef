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


IMPORTS = """\
import atexit, functools, importlib, inspect, operator, sys, threading, typing, pkg
from pkg import emit, events
"""


@pytest.mark.parametrize(
    "source",
    [
        "functools.partial(emit, 1)",
        "atexit.register(pkg.events.emit)",
        "threading.Timer(1, function=emit)",
        "e = emit\nsorted([], key=e)",
        "run(emit if debug else print)",
        "run(hook or emit)",
        "run(*[emit])",
        "run(e := emit)",
        "run(getattr(events, 'emit', None))",
        "run(getattr(events, 'other', emit))",
        "run(typing.cast(object, emit))",
        "def f(callback=emit): pass",
        "def f(*, callback=emit): pass",
        "f = lambda: emit",
        "def f(): return emit",
        "def f(): yield emit",
        "@retry(on_error=emit)\ndef f(): pass",
        "def f(x: typing.Annotated[int, Depends(emit)]): pass",
        "HOOKS = [emit]",
        "HOOKS = {'sold': emit}",
        "HOOKS = {emit}",
        "HOOKS = (print, emit) + MORE",
        "HOOKS += (emit,)",
        "HOOKS['sold'] = emit",
        "HOOKS[emit] = 1",
        "first, *rest = print, emit",
        "*rest, last = print, print, emit",
        "a = b.c = emit",
        "for hook in print, emit: hook()",
        "[hook() for hook in [emit]]",
        "[emit for _ in range(2)]",
        "class A:\n def __init__(self): self.send = emit",
        "class A(View): handler = emit",
        "e = emit.__call__",
    ],
)
def test_handing_the_function_on_fails(write, tmp_path, source):
    write("pkg/sub/app.py", IMPORTS + source)
    with pytest.raises(AssertionError, match=r"sub/app\.py:\d: .* is handed on$"):
        forbid_call(tmp_path, "pkg.emit", allow=["pkg/wrapper.py"])


@pytest.mark.parametrize(
    "source",
    [
        "getattr(pkg, 'emit')()",
        "getattr(getattr(pkg, 'events'), 'emit')()",
        "e = getattr(events, 'emit', None)\ne()",
        "vars(events)['emit']()",
        "events.__dict__.get('emit')()",
        "globals()['emit']()",
        "operator.attrgetter('events.emit')(pkg)()",
        "importlib.import_module('pkg.events').emit()",
        "m = importlib.import_module('pkg')\nm.emit()",
        "__import__('pkg.events').events.emit()",
        "__import__('pkg.events', fromlist=['emit']).emit()",
        "sys.modules['pkg.events'].emit()",
        "emit.__call__()",
        "emit.__wrapped__()",
        "(emit if debug else print)()",
        "[emit][0]()",
        "[(e := emit) and 1 for _ in 'x']\ne()",
        "a = (b := emit)\na()",
        "class A:\n def __init__(self): self.bus = events\n def f(self): self.bus.emit()",
        "class A: bus = events\nclass B(A): pass\nB().bus.emit()",
    ],
)
def test_a_call_in_any_spelling_fails(write, tmp_path, source):
    write("pkg/sub/app.py", IMPORTS + source)
    line = len((IMPORTS + source).splitlines())
    with pytest.raises(AssertionError, match=rf"sub/app\.py:{line}: .*\(\.\.\.\)$"):
        forbid_call(tmp_path, "pkg.emit", allow=["pkg/wrapper.py"])


@pytest.mark.parametrize(
    "source",
    [
        "__all__ = ['emit']",
        "send = emit",
        "def f(x: emit, *y: list[emit] | None) -> tuple[emit, ...]: pass",
        "x: typing.Callable[[emit], None] = print",
        "class A: x: emit",
        "Maybe = emit | None",
        "Many = list[emit]",
        "T = typing.TypeVar('T', bound=emit)",
        "typing.cast(emit, x)",
        "isinstance(x, (int, emit))",
        "try: pass\nexcept emit: pass",
        "class A(emit): pass",
        "match x:\n case emit(): pass\n case events.emit: pass",
        "assert x is emit or x in (emit, print)",
        "if emit and not emit: pass",
        "x = 1 if emit else 2",
        "print(emit.__name__, getattr(emit, '__doc__'), f'{emit}', inspect.signature(emit))",
        "@functools.wraps(emit)\ndef f(): pass",
        "hasattr(events, 'emit')",
        "getattr(socket, 'emit')()",
        "events.emit = print\ndel emit",
        "def f(emit): run(emit)",
        "class A:\n def emit(self): run(self.emit)",
    ],
)
def test_a_mention_that_cannot_lead_to_a_call_passes(write, tmp_path, source):
    write("pkg/sub/app.py", IMPORTS + source)
    forbid_call(tmp_path, "pkg.emit", allow=["pkg/wrapper.py"])


def test_an_attribute_that_an_allowed_file_sets_is_followed(write, tmp_path):
    write(
        "pkg/wrapper.py", IMPORTS + "class Out:\n def __init__(self): self.go = emit\nout = Out()"
    )
    write("pkg/app.py", "from pkg.wrapper import out\nout.go()")
    with pytest.raises(AssertionError, match=r"app\.py:2: out\.go\(\.\.\.\)$"):
        forbid_call(tmp_path, "pkg.emit", allow=["pkg/wrapper.py"])


@pytest.mark.parametrize(
    "source",
    [
        "Bus.send(bus)",
        "Bus().send()",
        "run(shared.send)",
        "with Bus() as bus: bus.send()",
        "def f(bus: Bus | None): bus.send()",
        "def f(bus: 'Bus'): bus.send()",
        "def f(bus: Annotated[Bus, 1]): bus.send()",
        "class A:\n def __init__(self, bus: Bus): self.bus = bus\n def f(self): self.bus.send()",
        "class A(Bus):\n def f(self): self.send()",
        "class A(Bus):\n def send(self): super().send()",
    ],
)
def test_a_method_is_found_on_what_the_source_shows_to_be_an_instance(write, tmp_path, source):
    write("pkg/bus.py", "class Bus:\n def send(self): pass\nshared = Bus()")
    write("pkg/other.py", "from pkg.bus import Bus\nclass A(Bus):\n def send(s): pass\nA().send()")
    write("pkg/app.py", f"from pkg.bus import Bus, shared\n{source}")
    with pytest.raises(AssertionError, match=r"must not be called:\n.*app\.py:\d: .*$"):
        forbid_call(tmp_path, "pkg.bus.Bus.send")
    with pytest.raises(ValueError, match="misspelt"):
        forbid_call(tmp_path, "pkg.bus.Bus.sent")


@pytest.mark.parametrize("owner", ["audit", "Order"])
def test_forbidding_one_objects_method_leaves_its_siblings_alone(write, tmp_path, owner):
    write(
        "pkg/db.py",
        "from orm import Base\naudit, other = Base(), Base()\n"
        "class Order(Base): pass\nclass User(Base): pass\nother.save(), User().save()",
    )
    forbid_call(tmp_path, f"pkg.db.{owner}.save")
    write("pkg/app.py", "from pkg.db import *\naudit.save(), Order().save()")
    with pytest.raises(AssertionError, match=r"app\.py:2"):
        forbid_call(tmp_path, f"pkg.db.{owner}.save")


def test_a_linked_folder_is_read_once(write, tmp_path):
    write("common/sneak.py", "import pkg\npkg.emit()")
    for link, target in {
        "pkg/sub/common": "common",
        "pkg/up": ".",
        "common/loop": "common",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    with pytest.raises(AssertionError, match=r"wrapper\.py:\n.*sub/common/sneak\.py:2: .*$"):
        forbid_call(tmp_path / "pkg", "pkg.emit", allow=["wrapper.py"])
    forbid_call(tmp_path / "pkg", "pkg.emit", allow=["wrapper.py", "sub"])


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
