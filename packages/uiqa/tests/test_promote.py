import ast
import random
import re
import shlex
import shutil
import socket

import pytest

from uiqa import UiqaError
from uiqa._promote import source

HOSTILE = "\"'); open('owned', 'w') # {x} \\n é"
SECRETS = {"KEY": "key-5ecret"}


def start(project, *options):
    shutil.copy(project.programs / "notes.html", project.folder / "index.html")
    project.run("up", *options, "--", "python", project.programs / "stage.py")


def leaks(project, *outputs):
    files = [file for file in project.folder.rglob("*") if file.is_file()]
    found = [file for file in files if b"5ecret" in file.read_bytes()]
    return found + [output for output in outputs if "5ecret" in output]


@pytest.fixture(scope="module")
def promoted(new_project):
    """A run on a fixed port, with no uiqa.toml. Gives the project, the output and the spec."""
    with new_project() as project, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        start(project, "--port", port)
        tree = project.run("snapshot").stdout
        ref = dict(re.findall(r'"(\w+)" \[ref=(\w+)', tree))
        project.run("expect", "text=Never", "--timeout", "0.1", status=1)
        steps = [
            f"fill {ref['Note']} {shlex.quote(HOSTILE)}",
            f"fill {ref['PIN']} pin-5ecret",
            f"fill {ref['Key']} --env KEY",
            f"click {ref['Save']}",
            "wait-event saved --match count=1",
            f"expect li --text {shlex.quote(HOSTILE)}",
            "dialog accept",
            f"click {ref['Clear']}",
            "expect text=Cleared",
            "exec -- cp index.html {home}/copy.html",
            "upload #file {home}/copy.html",
            "upload #file index.html",
            "expect --url /",
            "tab new /?other --as bob",
            "tab 1",
        ]
        project.run("batch", *steps, env=SECRETS)
        output = project.run("promote", "e2e/test_save.py").stdout
        yield project, output, (project.folder / "e2e/test_save.py").read_text()


@pytest.fixture(scope="module")
def running(new_project):
    with new_project() as project:
        project.write("uiqa.toml", 'state.between_tests = "restore"\nbrowser.timeout = 2')
        start(project)
        yield project


def test_other_tabs_are_back_at_their_addresses_after_a_proof_on_a_fixed_port(promoted):
    assert promoted[0].json("tab")["tabs"][1]["url"].endswith("/?other")


def test_refs_become_roles_and_test_ids_and_waits_stay(promoted):
    for line in [
        'uiqa_page.get_by_role("button", name="Save").click()',
        'uiqa_events.wait("saved", {"count": 1})',
        'uiqa_page.get_by_test_id("clear").click()',
        'uiqa_app.expect("text=Cleared")',
    ]:
        assert f"    {line}\n" in promoted[2]


def test_a_failed_step_is_left_out(promoted):
    assert "Never" not in promoted[2]


def test_a_spec_names_nothing_that_belongs_to_one_run(promoted):
    assert not re.search(r"127\.0\.0\.1|localhost|\.uiqa/", promoted[2])


def test_typed_text_stays_text(promoted):
    project, _, spec = promoted
    assert HOSTILE in [getattr(node, "value", None) for node in ast.walk(ast.parse(spec))]
    assert not (project.folder / "owned").exists()


def test_secrets_and_passwords_are_read_from_the_environment(promoted):
    project, output, spec = promoted
    assert re.findall(r'fill\(os.environ\["(\w+)"\]\)', spec) == ["UIQA_PASSWORD", "KEY"]
    assert leaks(project, output) == []


def test_a_missing_config_is_written_and_the_app_comes_back_on_its_port(promoted):
    project = promoted[0]
    assert "stage.py" in (project.folder / "uiqa.toml").read_text()
    project.run("expect", "--title", "Notes")


def test_an_existing_file_is_kept(promoted):
    project, _, spec = promoted
    assert "--force" in project.run("promote", "e2e/test_save.py", status=2).stderr
    assert [file.read_text() for file in project.folder.glob("e2e/*")] == [spec]


def test_steps_that_assert_nothing_are_refused(running):
    running.run("batch", "expect text=Save", "mark", "emit saved", "wait-event saved")
    assert "assert nothing" in running.run("promote", "test_x.py", status=1).stderr


def test_a_spec_that_passes_only_once_is_refused(running):
    running.run("batch", "mark", "click #visit", "expect 'text=Visit 1'")
    error = running.run("promote", "test_x.py", status=1, env={"CI": "true"}).stderr
    assert "passed once" in error
    assert 'uiqa_app.expect("text=Visit 1")' in error
    assert "Aria snapshot" not in error
    assert list(running.folder.glob("test_*")) == []


def test_a_refusal_points_to_data_that_nothing_restores(project):
    project.write("index.html", "<title>Plain</title>")
    project.run("up", "--", "python", "-m", "http.server", "--bind", "127.0.0.1", "{port}")
    project.run("batch", "exec mkdir data", "expect --title Plain")
    assert "state.databases" in project.run("promote", "test_x.py", status=1).stderr


def test_a_spec_that_fails_is_refused_and_its_secrets_stay_unsaid(running):
    running.run("eval", "document.body.append(Object.assign(pin.cloneNode(), {id: 'late'}))")
    steps = ["mark", "fill #key --env KEY", "fill #late pin-5ecret", "expect text=Save"]
    running.run("batch", *steps, env=SECRETS)
    error = running.run("promote", "test_x.py", status=1).stderr
    assert "before the mark" in error
    assert leaks(running, error) == []
    assert list(running.folder.glob("test_*")) == []


def test_steps_are_listed_and_can_be_dropped(running):
    running.run("batch", "mark", "fill #note a", "fill #pin pin-5ecret", "expect text=Save")
    assert running.run("steps", "--drop", "1").stdout.splitlines() == [
        '  1 uiqa_page.locator("#pin").fill(os.environ["UIQA_PASSWORD"])',
        '  2 uiqa_app.expect("text=Save")',
    ]
    assert "no step 3, of 2" in running.run("steps", "--drop=1", "--drop=3", status=2).stderr
    assert len(running.json("steps")["steps"]) == 2


def test_a_refused_spec_is_kept_and_can_be_mended_and_proved_again(running):
    running.run("batch", "eval state.textContent=`Busy`", "mark", "expect text=Busy")
    error = running.run("promote", "e2e/test_mend.py", status=1).stderr
    draft = running.folder / "e2e/draft_mend.py"
    assert f"kept as {draft}. Mend it, and run `uiqa promote e2e/test_mend.py --again`" in error

    written = draft.read_text()
    draft.write_text(written.replace("uiqa_app.expect", "# uiqa_app.expect"))
    assert (
        "asserts nothing" in running.run("promote", "e2e/test_mend.py", "--again", status=1).stderr
    )
    draft.write_text(f"{written}import pytest\npytestmark = pytest.mark.skip")
    error = running.run("promote", "e2e/test_mend.py", "--again", status=1).stderr
    assert "pytest skipped the spec" in error
    draft.write_text("\ufeff" + written.replace("Busy", "Idle"), newline="\r\n")
    assert "changes of yours" in running.run("promote", "e2e/test_mend.py", status=2).stderr
    running.run("promote", "e2e/test_mend.py", "--again")
    assert [file.name for file in draft.parent.iterdir()] == ["test_mend.py"]
    kept = (draft.parent / "test_mend.py").read_text()
    assert kept == written.partition("\n")[2].replace("Busy", "Idle")


def test_any_text_comes_out_of_the_source_as_it_went_in():
    rng = random.Random(4)
    pieces = [*"\"'\\\n\r\0\f\u2028é🎵{}#) \udc80", '"""', "SECRET", "os.environ["]
    for _ in range(1000):
        texts = ["".join(rng.choices(pieces, k=rng.randint(0, 6))) for _ in range(2)]
        code = source.tidy(source.call("list", texts), {"SECRET": "hidden"})
        assert "SECRET" not in code
        assert eval(code, {"hidden": "SECRET"}) == texts


@pytest.mark.parametrize("code", ["open('x')", "locator('a'); b", "locator('a' + 'b')", "'x'", ""])
def test_only_a_locator_is_taken_from_playwright(code):
    with pytest.raises(UiqaError):
        source.checked(code)
