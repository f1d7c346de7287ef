"""Tokens in a state file: their encryption, their keys, and the move from format 1."""

import contextlib
import random
import runpy
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest

from devstack import ConfigError, Identity
from devstack.agent import StoreConfig, ToolContext, run_query, runtime, tool
from devstack.agent._records.stores import keys, sqlite

SITE = runpy.run_path(str(Path(__file__).parents[1] / "programs" / "mcp_site.py"))
USER, ACCESS = Identity("dev", "dev", "*"), "clear-access-7731"
OLD, NEW = "o" * 32, "n" * 32


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(keys, "_SPARE_ROOT", tmp_path / "spare")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home" / ".config"))


def format_1(path):
    """As a killed runtime left it: with deleted tokens in free pages, and more in the WAL."""
    path.parent.mkdir(exist_ok=True)
    with contextlib.closing(sqlite3.connect(f"{path}.live", isolation_level=None)) as live:
        live.executescript("PRAGMA secure_delete = OFF; PRAGMA journal_mode = WAL;")
        live.executescript(Path(__file__).with_name("format_1_state.sql").read_text())
        for step in "PRAGMA wal_checkpoint", "SELECT 1":
            row = '["gone", "gone", "*", "oauth_token"]', '"hub"', b"clear-deleted " * 2000
            live.execute("INSERT INTO entries VALUES (99, ?, ?, ?)", row)
            live.executescript(f"DELETE FROM entries WHERE id = 99; {step}")
        for suffix in "", "-wal":
            shutil.copy(f"{path}.live{suffix}", f"{path}{suffix}")
    Path(f"{path}.live").unlink()
    assert in_clear(path) == {path.name, f"{path.name}-wal"}
    return path


@pytest.fixture
def path(tmp_path):
    return format_1(tmp_path / "data" / "state.db")


def in_clear(path):
    return {file.name for file in path.parent.glob("*.db*") if b"clear-" in file.read_bytes()}


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@contextlib.contextmanager
def opened(path, **settings):
    with runtime.assemble({"state": {"path": path, **settings}}, only=["state"]) as stack:
        yield stack["state"]


def token_in(path, user=USER, **settings):
    with opened(path, **settings) as state:
        return (state.get(user, "oauth_token", "hub") or {}).get("access_token")


def test_a_format_1_file_keeps_its_token_and_no_clear_copy(path, tmp_path):
    with opened(path) as state:
        state.put(USER, "oauth_token", "new", {"access_token": "clear-new"})
        assert in_clear(path) == set()
    assert (sql(path, "PRAGMA user_version"), token_in(path)) == ([(2,)], ACCESS)
    (key,) = tmp_path.rglob("*.key")
    assert (key.is_relative_to(tmp_path / "home"), key.stat().st_mode & 0o077) == (True, 0)


def test_a_migrated_token_serves_the_tools_that_it_served(path, boot, provider):
    @tool(oauth="hub")
    def repos(context: ToolContext) -> bool:
        return context.token == ACCESS

    with SITE["sites"]() as serve:
        old, new = serve(), serve()
        config = {
            "state": {"path": path},
            "oauth": {"hub": provider.settings()},
            "mcp": {"old": {"url": old.url}, "new": {"url": new.url, "oauth": "hub"}},
            "tools": {"echo": {"oauth": "hub"}},
        }
        stack = boot(config, tools=[repos], planner=SITE["obedient"])
        assert [run_query(stack, name).result for name in ("repos", "echo")] == ["true", "echo ran"]
        assert (ACCESS in old.tokens, new.tokens) == (True, [])
        tasks = stack.client().get("/v1/tasks").json()["tasks"]
        assert (tasks[1]["query"], tasks[1]["code"]) == ("paused", "interrupted")
        stack.close()


def test_a_migration_that_fails_halfway_changes_nothing(path):
    sql(path, "INSERT INTO entries SELECT 15, shelf, '\"b\"', value FROM entries WHERE id = 14")
    failing = "BEFORE UPDATE ON entries WHEN old.id = 15 BEGIN SELECT raise(FAIL, 'full'); END"
    sql(path, f"CREATE TRIGGER failing {failing}")
    before = sql(path, "SELECT * FROM entries, pragma_user_version")
    with pytest.raises(ConfigError, match="full"):
        token_in(path)
    assert sql(path, "SELECT * FROM entries, pragma_user_version") == before


def test_a_crash_before_the_sweep_is_made_good_at_the_next_boot(path, monkeypatch):
    sql(path, "PRAGMA wal_checkpoint")
    with monkeypatch.context() as crashing:
        crashing.setattr(sqlite, "_sweep", lambda connection: None)
        token_in(path)
    assert in_clear(path)
    assert (token_in(path), in_clear(path)) == (ACCESS, set())


def test_a_wrong_key_fails_the_boot_and_keys_can_be_rotated(path, monkeypatch, tmp_path):
    token_in(path)  # Under the default key.
    monkeypatch.setenv("KEY", OLD)
    assert token_in(path, key_env="KEY") == ACCESS
    monkeypatch.setenv("KEY", NEW)
    with pytest.raises(ConfigError, match=r"cannot be decrypted with state\.key_env") as refusal:
        token_in(path, key_env="KEY")
    (file := tmp_path / "keys").write_text(f"{NEW}\n{OLD}\n")
    assert token_in(path, key_file=file) == token_in(path, key_env="KEY") == ACCESS
    sql(path, str(refusal.value).partition("on the file: ")[2])
    assert token_in(path, key_env="KEY") is None


def test_a_lost_default_key_boots_warns_and_loses_nothing(path, tmp_path, caplog):
    token_in(path)
    (tmp_path / "home").rename(tmp_path / "away")
    assert token_in(path) is None
    assert "asked to sign in again" in caplog.text
    (tmp_path / "away").rename(tmp_path / "home")
    assert token_in(path) == ACCESS


def test_a_token_cannot_be_moved_to_another_user(path):
    token_in(path)
    sql(path, "UPDATE entries SET shelf = replace(shelf, 'dev', 'eve') WHERE id = 14")
    assert token_in(path, Identity("eve", "eve", "*")) is None


@pytest.mark.parametrize(("folder", "keeper"), [("home", "spare"), ("tmp/test", "tmp")])
def test_the_default_key_is_never_in_the_state_files_folder(tmp_path, folder, keeper):
    path = format_1(tmp_path / folder / "state.db")
    assert token_in(path) == token_in(path) == ACCESS
    (key,) = tmp_path.rglob("*.key")
    assert key.parents[1] == tmp_path / keeper


def test_with_no_place_for_a_key_a_format_1_file_is_left_as_it_is(tmp_path):
    path = format_1(tmp_path / "state.db")
    with pytest.raises(ConfigError, match=r"Set state\.key_env"):
        token_in(path)
    assert sql(path, "PRAGMA user_version") == [(1,)]


def test_no_key_is_made_until_a_token_is_stored(tmp_path):
    token_in(tmp_path / "data" / "state.db")
    with runtime.assemble(only=["state"], drivers={"state": "sqlite"}) as stack:
        stack["state"].put(USER, "oauth_token", "hub", 1)
        assert stack["state"].get(USER, "oauth_token", "hub") == 1
    assert not list(tmp_path.rglob("*.key"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"key_env": "NO_SUCH_VARIABLE"}, "which is not set"),
        ({"key_file": "missing"}, "cannot read"),
        ({"key_file": "short"}, "32 or more"),
        ({"key_file": "data/key"}, "in the state file's folder"),
    ],
)
def test_an_unfit_key_fails_the_boot(path, monkeypatch, tmp_path, settings, message):
    monkeypatch.chdir(tmp_path)
    Path("short").write_text("hunter2")
    with pytest.raises(ConfigError, match=message):
        token_in(path, **settings)


def test_any_change_to_an_encrypted_value_is_noticed():
    chance, ring = random.Random(1), keys.Keys(StoreConfig(), None)
    for _ in range(200):
        value = chance.randbytes(chance.randrange(1, 50))
        stored = ring.encrypt(value, "place")
        at = chance.randrange(len(stored))
        flipped = stored[:at] + bytes([stored[at] ^ 1]) + stored[at + 1 :]
        found = [ring.decrypt(each, "place") for each in (stored, flipped, stored[:at])]
        assert found == [value, None, None]
