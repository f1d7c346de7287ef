import re
from pathlib import Path

import pytest

PAGE = """<title>Admin</title><a href="/report.zip" download>Attribute</a>
<a href="/report.zip">Plain</a><a href="/report.zip" target=_blank>Tab</a>
<button onclick="Object.assign(document.createElement('a'), {download: '../../made.txt',
  href: window.URL.createObjectURL(new Blob(['made']))}).click()">Script</button>
<a href="/admin/images/">Rooted</a><a href="images/?q={a}">Relative</a><a href="#top">Fragment</a>
<a href="/admin/">Self</a><a href="mailto:a@b.example">Mail</a><iframe src="images/"></iframe>"""


@pytest.fixture(scope="module")
def running(new_project):
    with new_project() as project:
        project.write("admin/index.html", PAGE)
        project.write("admin/images/index.html", '<a href="cat.html">Framed</a>')
        project.write("report.zip", "zipped")
        project.write("uiqa.toml", "[browser]\ntimeout = 20")
        project.run("up", "--", "python", project.programs / "stage.py")
        yield project


@pytest.fixture
def app(running):
    running.run("batch", "goto /admin/", "mark")
    return running


@pytest.mark.parametrize(
    ("step", "content"),
    [
        ("click text=Attribute", "zipped"),
        ("click text=Plain", "zipped"),
        ("click text=Script", "made"),
        ("goto /report.zip", "zipped"),
    ],
    ids=["attribute", "link", "script", "goto"],
)
def test_a_download_is_told_with_its_path(app, step, content):
    before = set(app.folder.glob(".uiqa/run/default/downloads/*"))
    (note,) = app.json(*step.split())["followed"]
    assert (note["kind"], note["text"]) == ("download", note.get("file"))
    assert set(app.folder.glob(".uiqa/run/default/downloads/*")) - before == {Path(note["file"])}
    assert Path(note["file"]).read_text() == content
    assert 'expect_event("download")' in app.json("steps")["steps"][-1]


def test_a_download_in_a_new_tab_is_told_and_the_tab_is_not(app, until):
    notes = app.json("click", "text=Tab")["followed"]
    until(lambda: notes or notes.extend(app.json("eval", "0")["followed"]))
    assert [Path(note["file"]).read_text() for note in notes] == ["zipped"]


def test_each_link_of_a_snapshot_is_as_goto_takes_it(app):
    assert dict(re.findall(r'link "(\w+)".*\n.*/url: (.*)', app.run("snapshot").stdout)) == {
        **dict.fromkeys(["Attribute", "Plain", "Tab"], "/report.zip"),
        "Rooted": "/admin/images/",
        "Relative": "/admin/images/?q=%7Ba%7D",
        "Fragment": "/admin/#top",
        "Self": "/admin/",
        "Mail": "mailto:a@b.example",
        "Framed": "/admin/images/cat.html",
    }
    assert "/url: /admin/images/?q" in app.run("snapshot", "text=Relative").stdout
