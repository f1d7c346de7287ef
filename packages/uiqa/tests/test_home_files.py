import json
import os
import shutil
import socket
import sqlite3
import stat
import subprocess
from contextlib import chdir, closing

import pytest
from msgspec.structs import replace

import uiqa
from uiqa._stores import home as homes

from .albums import IN_PLACE, ask, pid, start


def listing(home):
    return {
        str(path.relative_to(home)): (
            stat.filemode(path.lstat().st_mode),
            str(path.readlink()).replace(str(home), "HOME")
            if path.is_symlink()
            else path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns),
        )
        for path in home.rglob("*")
        if path.name != "album.db"
    }


def fill(home):
    for name in ("uploads/deep", "empty", "locked"):
        (home / name).mkdir(parents=True)
    for name in ("uploads/cat", "uploads/deep/dog", "locked/in", ".gitignore", "caf\udce9"):
        (home / name).write_bytes(b"*\r\n" + os.fsencode(name))
    (home / "uploads/cat").chmod(0o640)
    (home / "locked").chmod(0o555)
    (home / "near").symlink_to("uploads/cat")
    (home / "far").symlink_to(home / "uploads")


@pytest.fixture(scope="module")
def shared(new_project):
    with new_project() as project, start(project, f"{IN_PLACE}state.ignore = ['cache']") as app:
        fill(app.home)
        app.state.save("full")
        yield app, project.folder


@pytest.fixture
def app(shared):
    shared[0].state.restore("full")
    return shared[0]


@pytest.mark.parametrize(
    "change",
    [
        "mkdir -p new/er && touch new/er/file uploads/more",
        "rm -r uploads empty near",
        "echo more >> uploads/cat",
        "cp -p uploads/cat old && printf X 1<> uploads/cat && touch -r old uploads/cat && rm old",
        "chmod 600 uploads/cat && chmod 700 uploads && touch uploads/deep/dog",
        "rm uploads/cat && mkdir uploads/cat && touch uploads/cat/in",
        "rm -r uploads && touch uploads",
        "ln -sfn empty near && rm far && mkdir far",
        "chmod 755 locked && mv locked/in locked/out && chmod 555 locked",
    ],
)
def test_the_home_comes_back_as_it_was(app, change):
    before = listing(app.home)
    subprocess.run(["sh", "-c", change], cwd=app.home, check=True)
    assert listing(app.home) != before
    app.state.restore("full")
    assert listing(app.home) == before


def test_a_file_that_has_not_changed_is_neither_read_nor_written(app, monkeypatch):
    before = (app.home / "uploads/cat").stat().st_ctime_ns
    monkeypatch.setattr("hashlib.file_digest", None)
    (app.home / "new").touch()
    app.state.restore("full")
    assert (app.home / "uploads/cat").stat().st_ctime_ns == before


def test_an_edit_within_one_tick_of_a_coarse_clock_is_found(app, monkeypatch):
    exact = homes.stamp_of
    monkeypatch.setattr(
        homes, "stamp_of", lambda status: replace(exact(status), changed=7, modified=7)
    )
    monkeypatch.setattr(homes.Home, "now", lambda _: 7)
    (app.home / "note").write_text("old")
    app.state.save("coarse")
    (app.home / "note").write_text("new")
    app.state.restore("coarse")
    assert (app.home / "note").read_text() == "old"


def test_a_write_through_mapped_memory_is_found(app):
    (app.home / "table").write_text("000")
    ask(app, "import mmap; table = mmap.mmap(os.open(home / 'table', os.O_RDWR), 0); table[0] = 49")
    app.state.save("mapped")
    ask(app, "table[1] = 49")
    app.state.restore("mapped")
    assert (app.home / "table").read_text() == "100"


def test_nothing_outside_the_home_is_written_through_a_link(app, tmp_path):
    for name in ("dog", "twin"):
        (tmp_path / name).write_text("theirs")
    shutil.rmtree(app.home / "uploads/deep")
    (app.home / "uploads/deep").symlink_to(tmp_path)
    (app.home / "uploads/cat").unlink()
    (app.home / "uploads/cat").hardlink_to(tmp_path / "twin")
    app.state.restore("full")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        "dog": "theirs",
        "twin": "theirs",
    }
    assert (app.home / "uploads/deep/dog").read_bytes().endswith(b"dog")


def test_sockets_pipes_and_ignored_files_are_left_alone(app):
    (app.home / "cache").mkdir()
    (app.home / "cache/page").touch()
    os.mkfifo(app.home / "pipe")
    with socket.socket(socket.AF_UNIX) as listener, chdir(app.home):
        listener.bind("socket")
    app.state.restore("full")
    for name in ("cache/page", "pipe", "socket"):
        assert (app.home / name).exists()
        (app.home / name).unlink()


def test_an_open_log_is_cut_back_with_no_restart(app):
    ask(app, "log = open(home / 'log', 'a', buffering=1); log.write('one\\n')")
    app.state.save("logged")
    running = ask(app, "log.write('two\\n')")["pid"]
    app.state.restore("logged")
    assert ask(app, "log.write('three\\n')")["pid"] == running
    assert (app.home / "log").read_text() == "one\nthree\n"


def test_a_database_made_since_goes_with_its_journals_and_the_app_lets_go_of_it(app):
    code = "late = sqlite3.connect(home / 'late'); late.execute('PRAGMA journal_mode = WAL')"
    running = ask(app, f"{code}; late.execute('CREATE TABLE t (x)')")["pid"]
    with pytest.raises(uiqa.UiqaError, match=r"name one of these databases: album\.db, late"):
        app.state.sql("SELECT 1")
    assert app.state.sql("SELECT * FROM t", database="late") == []
    app.state.restore("full")
    assert list(app.home.glob("late*")) == []
    assert pid(app) != running


@pytest.mark.parametrize("content", [None, b"junk", b"SQLite format 3\0 and junk" * 99])
def test_a_database_that_was_deleted_or_ruined_comes_back(app, content):
    file = app.home / "album.db"
    file.unlink() if content is None else file.write_bytes(content)
    app.state.restore("full")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("INSERT INTO photos VALUES ('seen')")
    assert ask(app)["rows"] == ["seen"]


@pytest.mark.parametrize("damage", ["missing", "altered", "escaping"])
def test_a_damaged_state_is_refused_before_anything_is_touched(app, shared, damage):
    app.state.save("bad")
    folder = shared[1] / ".uiqa/states/bad"
    record = json.loads((folder / "state.json").read_text())
    content = folder / "files" / record["files"]["uploads/cat"]["content"]
    if damage == "escaping":
        record["files"]["far/out"] = record["files"]["uploads/cat"]
        (folder / "state.json").write_text(json.dumps(record))
    else:
        content.unlink() if damage == "missing" else content.write_text("other")
    (app.home / "uploads/cat").rename(app.home / "moved")
    with pytest.raises(uiqa.UiqaError, match="damaged"):
        app.state.restore("bad")
    assert (app.home / "moved").exists()


def test_a_state_passes_through_git_to_another_checkout(project, program, tmp_path):
    def git(*words):
        settings = [
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@b.invalid",
            "-c",
            "core.autocrlf=input",
        ]
        subprocess.run([program("git"), *settings, *words], cwd=project.folder, check=True)

    with start(project, "state.folder = 'states'") as app:
        fill(app.home)
        app.state.save("full")
        before = listing(app.home)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Keep a state")
    git("clone", "-q", ".", tmp_path / "clone")
    with uiqa.start(config=tmp_path / "clone/uiqa.toml") as app:
        app.state.restore("full")
        assert listing(app.home) == before
