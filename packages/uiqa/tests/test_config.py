import contextlib
import random
import re
import shlex
from typing import get_args, get_type_hints

import pytest

from uiqa import UiqaError, _config
from uiqa._config import Ready, Seed, Service
from uiqa._services.placeholders import fill, fill_command


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "uiqa.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return _config.load(None, tmp_path)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[ap]", "ap: unknown key. Did you mean app?"),
        ("command = 'x'", "command: belongs under [app]"),
        ("version = 2", "version: this uiqa reads 1, not 2"),
        ("[app", "(at end of document)"),
        ("app.port = '80'", "app.port: expected `int`, got `str`"),
        ("app.port = 70000", "app.port: expected `int` <= 65535"),
        ("app.timeout = nan", "app.timeout: expected"),
        ("app.command = ['a', 1]", "app.command[1]: expected `str`"),
        ("app.ready.htp = '/'", "app.ready.htp: unknown key. Did you mean http?"),
        ("app.ready = 'health'", "app.ready: give a path"),
        ("app.ready.log = '('", "app.ready.log: not a regular expression"),
        ("app.env.DEBUG = true", "app.env.DEBUG: write the value as a string"),
        ("app.needs = ['db']", "app.needs: no service 'db'"),
        ("app.needs = ['app']", "app.needs: a cycle, app -> app"),
        ("browser.engine = 'edge'", "browser.engine: invalid enum value 'edge'"),
        ("browser.viewport = [1]", "browser.viewport: expected `array` of length 2"),
        ("services.api.cwd = '.'", "services.api.command is missing"),
        ("services.app.command = 'x'", "services.app: that name is taken"),
        ("services.'a/b'.command = 'x'", "services: the name 'a/b' must be"),
        ("services.a = { command = 'x', ready.page = 'x' }", "services.a.ready: only [app]"),
        ("[[services]]", "services: expected `table`, got `array`"),
        ("state.save = 'x'", "state.save and state.restore: give both or neither"),
        ("state = { save = 'x', restore = 'x', needs = ['db'] }", "state.needs: there is no"),
        ("state.needs = ['db']", "there is no state.save"),
        ("state.ignore = ['/cache']", "state.ignore: '/cache' must start at the home"),
        ("[seeds.a]", "seeds.a: give either steps or script"),
        ("[app]".encode("utf-16"), "is not UTF-8"),
    ],
)
def test_a_mistake_is_named_by_its_key(load, text, message):
    with pytest.raises(UiqaError, match=re.escape(message)):
        load(text)


def test_a_file_saved_on_windows_is_read(load):
    assert load("\ufeff[app]\r\ncommand = 'café'\r\n").app.command == "café"


def test_the_nearest_file_above_is_used(load, tmp_path):
    assert load("app.port = 81") == _config.load(None, tmp_path / "a" / "b")


def test_any_value_of_any_key_is_taken_or_refused_by_name(load):
    tables = {"app.ready": Ready, "services.a": Service, "seeds.a": Seed}
    kinds = get_type_hints(_config.Config)
    del kinds["folder"], kinds["file"]
    tables |= {name: kind for name, kind in kinds.items() if not get_args(kind)}
    keys = [f"{name}.{key}" for name, table in tables.items() for key in table.__struct_fields__]
    values = ["0", "-1", "inf", "true", "''", "'('", "[]", "[[]]", "{}", "{a=[]}", "2026-01-01"]
    for key in [*keys, *kinds]:
        for value in values:
            message = key
            try:
                load(f"{key} = {value}")
            except UiqaError as error:
                message = str(error).partition("uiqa.toml: ")[2]
            assert message.startswith(key.split(".")[0])


def test_the_template_parses_as_it_is_and_with_its_examples(project, load):
    project.run("init")
    template = (project.folder / "uiqa.toml").read_text()
    assert load(template).app.command is None
    config = load(re.sub(r"^# (?=\w+ = |\[)", "", template, flags=re.M))
    assert (list(config.services), list(config.seeds)) == (["api", "migrate"], ["demo"])


def test_init_keeps_each_word_of_a_command(project):
    words = ["sh", "-c", "a && echo '{port}' \"é\" \\", "{port}", "{home}/a b", ";", ""]
    project.run("init", "--", *words)
    command = _config.load(None, project.folder).app.command
    assert fill_command("key", command, {"port": "{port}", "home": "{home}"}) == words


@pytest.mark.parametrize("text", ["${port}", '{"a": 1}', "a{2}", "{1.5}", "{}", "{a,b}", "{ a }"])
def test_other_braces_are_plain_text(text):
    assert fill("key", text, {"port": "1"}) == text


def test_doubled_braces_give_the_text_itself():
    assert fill("key", '{{port}} {"a":{port}}', {"port": "1"}) == '{port} {"a":1}'


@pytest.mark.parametrize("name", ["api", "my-api", "api.v2", "2fa", "été"])
def test_any_service_can_be_named_in_a_placeholder(name):
    assert fill("key", f"{{{name}.url}}", {f"{name}.url": "here"}) == "here"


@pytest.mark.parametrize(
    ("command", "message"),
    [("a && b", "&& needs a shell"), ("a 'b", "no closing"), (" ", "empty"), ("{prot}", "{port}")],
)
def test_a_command_that_cannot_run_is_refused(command, message):
    with pytest.raises(UiqaError, match=f"app.command.*{message}"):
        fill_command("app.command", command, {"port": "1"})


def test_a_value_stays_one_word_and_any_text_is_filled_or_refused():
    chance = random.Random(1)
    for _ in range(2000):
        text = "".join(chance.choices([*"{}$ '\"\\.é\n", "home", "{home}"], k=6))
        assert fill_command("key", "run {home}", {"home": text}) == ["run", text]
        with contextlib.suppress(UiqaError):
            words = fill_command("key", text, {"home": "a b"})
            assert len(words) == len(shlex.split(text))
