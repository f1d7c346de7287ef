import os
import signal
import subprocess
from contextlib import contextmanager

import pytest

from uiqa._bindings.diff import differences
from uiqa._cli.main import main

WRITE = 'mkdir -p "$1/deep"; echo one > "$1/a.js"; echo two > "$1/deep/b.js"\n'
STALL = "touch .uiqa/stalled; exec tail -f /dev/null\n"

both_ways = pytest.mark.parametrize("out", ["{out}", "web/gen"], ids=["to-out", "in-place"])


def declare(project, out, script=WRITE, more="output = 'web/gen'"):
    project.write("gen.sh", script)
    project.write("uiqa.toml", f"[bindings.client]\ncommand = 'sh gen.sh {out}'\n{more}")
    project.write("web/gen/a.js", "one\n").chmod(0o640)
    project.write("web/gen/deep/b.js", "two\n")


def tree(project):
    return {
        path: (path.is_file() and path.read_bytes(), path.lstat().st_mode, path.lstat().st_mtime_ns)
        for path in project.folder.rglob("*")
        if ".uiqa" not in path.parts
    }


@pytest.fixture
def check(project, capfd, monkeypatch):
    """Run the check, require this status and an untouched tree, and give all that it printed."""

    def run(status, *words):
        before = tree(project)
        with monkeypatch.context() as patch:
            patch.chdir(project.folder)
            found = main(["bindings-check", *words])
        output = "".join(capfd.readouterr())
        assert found == status, output
        assert tree(project) == before
        return output

    return run


@pytest.fixture
def stalled(project, until):
    @contextmanager
    def run():
        def hear_ctrl_c():  # A shell's background job ignores it, and its children would.
            signal.signal(signal.SIGINT, signal.SIG_DFL)

        command = ["uiqa", "bindings-check"]
        with subprocess.Popen(command, cwd=project.folder, preexec_fn=hear_ctrl_c) as process:
            try:
                until((project.folder / ".uiqa/stalled").exists)
                yield process
            finally:
                process.kill()
        until(lambda: not project.processes())

    return run


@both_ways
def test_what_is_up_to_date_passes_with_either_line_end(project, check, out):
    declare(project, out)
    (project.folder / "web/gen/a.js").write_bytes(b"one\r\n")
    assert check(0) == "client is up to date\n"


@both_ways
def test_changed_new_removed_and_binary_files_are_in_the_diff(project, check, out):
    declare(project, out, WRITE + 'echo new > "$1/new.js"; printf "\\0b" > "$1/x.bin"')
    project.write("web/gen/a.js", "an edit\n")
    project.write("web/gen/old.js", "old\n")
    project.write("web/gen/x.bin", "\0a")
    assert check(1).startswith(
        "--- a/web/gen/a.js\n+++ b/web/gen/a.js\n@@ -1 +1 @@\n-an edit\n+one\n"
        "--- /dev/null\n+++ b/web/gen/new.js\n@@ -0,0 +1 @@\n+new\n"
        "--- a/web/gen/old.js\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n"
        "Binary files a/web/gen/x.bin and b/web/gen/x.bin differ\n"
        "client is out of date: 4 files differ"
    )


@both_ways
def test_a_generators_own_error_is_shown(project, check, out):
    declare(project, out, 'rm -rf "$1"; echo "api.go:7: bad type" >&2; exit 3')
    assert "exited with status 3\napi.go:7: bad type" in check(2)


@both_ways
def test_a_generator_that_writes_nothing_does_not_pass(project, check, out):
    declare(project, out, "echo skipped")
    assert "its generator wrote nothing" in check(2)


@both_ways
def test_other_files_in_the_folder_are_not_compared_and_survive(project, check, out):
    more = "output = 'web/gen'\ninclude = ['*.js']\nignore = ['mine']"
    declare(project, out, f'rm -rf "$1"\n{WRITE}', more)
    project.write("web/gen/README.md", "notes")
    project.write("web/gen/mine/c.js", "mine")
    (project.folder / "web/gen/link").symlink_to("a.js")
    check(0)


@pytest.mark.parametrize("out", ["{out}", "far/off/c.js"])
def test_an_output_that_was_never_generated_is_new(project, check, out):
    declare(project, out, 'mkdir -p "$(dirname "$1")"; echo c > "$1"', "output = 'far/off/c.js'")
    assert "--- /dev/null\n+++ b/far/off/c.js\n" in check(1)


def test_a_generator_that_writes_in_place_may_have_several_outputs(project, check):
    more = "output = ['web/gen', 'types.ts']"
    declare(project, "web/gen", WRITE + "echo new > types.ts", more)
    project.write("types.ts", "old\n")
    assert "-old\n+new\nclient is out of date: 1 file differs" in check(1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "sigterm"])
def test_a_check_that_is_stopped_puts_everything_back(project, stalled, number):
    declare(project, "web/gen", WRITE + STALL)
    project.write("web/gen/a.js", "not committed\n")
    before = tree(project)
    with stalled() as process:
        process.send_signal(number)
        assert process.wait() == 128 + number
    assert tree(project) == before


def test_after_a_kill_the_next_check_puts_everything_back_and_keeps_later_work(project, stalled):
    declare(project, "web/gen", f"{WRITE}[ -e .uiqa/stalled ] && exit\n{STALL}")
    project.write("web/gen/a.js", "not committed\n")
    before = tree(project)
    with stalled() as process:
        process.kill()
    project.write("web/gen/later.js", "later")

    done = project.run("bindings-check", status=1)

    assert "an earlier check was killed" in done.stderr
    assert "-not committed" in done.stdout
    assert tree(project) == before
    [later] = project.folder.glob(".uiqa/bindings/found-*/*/later.js")
    assert later.read_text() == "later"


def test_a_script_with_crlf_is_named_as_the_cause(project, check):
    project.write("gen", "#!/bin/sh\r\ntouch $1\r\n").chmod(0o755)
    project.write("uiqa.toml", "[bindings.client]\ncommand = './gen {out}'\noutput = 'c.js'")
    assert "./gen has CRLF line ends" in check(2)


@pytest.mark.parametrize(
    ("out", "more", "message"),
    [
        ("{out}", "", "bindings.client.output: name the generated file"),
        ("{out}", "outptu = 'a'", "bindings.client.outptu: unknown key. Did you mean output?"),
        ("{out}", "output = ['a', 'b']", "bindings.client.output: {out} stands for one"),
        (os.curdir, "output = '.'", "bindings.client.output: '.' holds the project itself"),
    ],
)
def test_a_mistake_in_the_declaration_is_named_by_its_key(project, check, out, more, message):
    declare(project, out, more=more)
    assert message in check(2)


@pytest.mark.parametrize(
    ("old", "new", "end"),
    [
        ({"f": b"a\n"}, {"f": b"a"}, "+a\n\\ No newline at end of file\n"),
        ({}, {"f": b""}, "--- /dev/null\n+++ b/f\n"),
        ({"f": b"\xe9"}, {"f": b"\xe8"}, "Binary files a/f and b/f differ\n"),
        ({"f": b"\0\r\n"}, {"f": b"\0\n"}, "Binary files a/f and b/f differ\n"),
    ],
)
def test_a_difference_that_is_hard_to_see_is_shown(old, new, end):
    assert differences(old, new)["f"].endswith(end)
