"""The contract of temporary folders, locks and inputs."""

import hashlib
import os

import pytest

from common import folders, inputs
from common.locks import locked

HOLD = """
    import pathlib, sys
    from common.folders import temporary
    with temporary("tool-", pathlib.Path(sys.argv[1])) as folder:
        (folder / "read-only" / "inner").mkdir(parents=True)
        (folder / "read-only").chmod(0o500)
        print(folder.name, flush=True)
        sys.stdin.read()
    """


def test_a_temporary_folder_is_private_and_empty_and_goes_after_an_error(tmp_path):
    with pytest.raises(KeyError), folders.temporary("tool-", tmp_path) as folder:  # noqa: PT012
        assert (folder.stat().st_mode & 0o777, list(folder.iterdir())) == (0o700, [])
        (folder / "closed").mkdir(0)
        raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_fork_that_leaves_the_block_does_not_remove_its_parents_folder(python, tmp_path):
    code = """
        import os, pathlib, sys
        from common.folders import temporary
        with temporary("tool-", pathlib.Path(sys.argv[1])) as folder:
            if os.fork():
                os.wait()
                print(folder.exists())
        """
    assert python(code, tmp_path).communicate()[0] == "True\n"
    assert not list(tmp_path.iterdir())


def test_the_next_run_removes_a_killed_runs_folder_and_no_other(python, tmp_path):
    living, killed = python(HOLD, tmp_path), python(HOLD, tmp_path)
    kept = {living.stdout.readline().strip(), "tool-notes", "other-0123456789", "tool-0123456789"}
    assert (tmp_path / killed.stdout.readline().strip()).exists()
    killed.kill()
    killed.wait()
    (tmp_path / "tool-notes").mkdir()
    (tmp_path / "other-0123456789").mkdir()
    (tmp_path / "tool-0123456789").symlink_to("tool-notes")
    with folders.temporary("tool-", tmp_path):
        pass
    assert {path.name for path in tmp_path.iterdir()} == kept


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_goes_only_if_that_is_asked_for(tmp_path):
    (theirs := tmp_path / "tool-0123456789").mkdir()
    os.chown(theirs, 65534, 65534)
    folders.sweep("tool-", tmp_path)
    assert theirs.exists()
    folders.sweep("tool-", tmp_path, any_owner=True)
    assert not theirs.exists()


def test_a_shared_folder_stays_until_its_last_holder_leaves(tmp_path):
    folder = tmp_path / "shared"
    with folders.held(folder):
        with folders.held(folder):
            pass
        folders.remove_if_unused(folder)
        assert folder.exists()
    folders.remove_if_unused(folder)
    assert not folder.exists()


def test_a_neighbours_sweep_never_takes_a_folder_that_is_in_use(python, tmp_path):
    code = """
        import pathlib, sys
        from common.folders import sweep
        print(flush=True)
        while True:
            sweep("tool-", pathlib.Path(sys.argv[1]))
        """
    python(code, tmp_path).stdout.readline()
    for _ in range(500):
        with folders.temporary("tool-", tmp_path) as folder:
            (folder / "file").write_text("mine")
            assert (folder / "file").read_text() == "mine"


def test_removing_follows_no_link(tmp_path):
    (tmp_path / "precious").mkdir(0o500)
    (tmp_path / "folder").mkdir()
    for link in ("folder/link", "link"):
        (tmp_path / link).symlink_to(tmp_path / "precious")
    (tmp_path / "file").touch()
    assert all(folders.remove(tmp_path / name) for name in ("folder", "link", "file", "absent"))
    assert [(path.name, path.stat().st_mode & 0o777) for path in tmp_path.iterdir()] == [
        ("precious", 0o500)
    ]


def test_a_lock_is_exclusive_unless_all_share_it(tmp_path):
    lock = tmp_path / "new" / "lock"
    sharing = [locked(lock, shared=True, wait=False) for _ in range(2)]
    with sharing[0], sharing[1], pytest.raises(BlockingIOError), locked(lock, wait=False):
        pass
    with locked(lock), pytest.raises(BlockingIOError), locked(lock, shared=True, wait=False):
        pass


def test_a_lock_whose_file_is_deleted_still_has_one_holder_at_a_time(python, tmp_path):
    code = """
        import pathlib, sys
        from common.locks import locked
        lock, count = map(pathlib.Path, sys.argv[1:])
        for _ in range(200):
            with locked(lock):
                count.write_text(str(int(count.read_text()) + 1))
                lock.unlink()
        """
    (count := tmp_path / "count").write_text("0")
    rivals = [python(code, tmp_path / "lock", count) for _ in range(3)]
    assert [rival.wait() for rival in rivals] == [0, 0, 0]
    assert count.read_text() == "600"


@pytest.fixture
def project(tmp_path):
    names = "a.sql .env [id].sql a.sql~ deep/b.sql deep/.hidden/c.sql __pycache__/d.pyc"
    for name in names.split():
        (tmp_path / "db" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "db" / name).write_text(name)
    return tmp_path


@pytest.mark.parametrize(
    ("pattern", "hidden", "names"),
    [
        ("db", True, "db/.env db/[id].sql db/a.sql db/deep/.hidden/c.sql db/deep/b.sql"),
        ("./db/", False, "./db/[id].sql ./db/a.sql ./db/deep/b.sql"),
        ("db/**/*.sql", False, "db/[id].sql db/a.sql db/deep/b.sql"),
        ("db/**", False, "db/[id].sql db/a.sql db/deep/b.sql"),
        ("db/.env", False, "db/.env"),
        ("db/[id].sql", True, "db/[id].sql"),
        ("nothing*", True, ""),
    ],
)
def test_a_pattern_names_its_files_without_the_noise(project, pattern, hidden, names):
    assert inputs.files(project, pattern, hidden=hidden) == names.split()


def test_links_are_followed_but_not_in_a_circle(project):
    (project / "db/deep/up").symlink_to(".")
    (project / "link").symlink_to("db/deep")
    assert inputs.files(project, "link", hidden=False) == ["link/b.sql"]
    assert inputs.hash_of(project / "link/b.sql") == hashlib.sha256(b"deep/b.sql").hexdigest()
