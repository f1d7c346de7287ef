import json
from dataclasses import dataclass, field
from pathlib import Path

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack import Assembly, AuthConfig, ConfigError


@dataclass
class Mail:
    host: str
    port: int = 25


@dataclass
class Config:
    name: str = "shop"
    workers: int = 1
    home: Path | None = None
    mail: Mail | None = None
    relays: list[Mail] = field(default_factory=list)
    auth: AuthConfig = field(default_factory=AuthConfig)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "shop.toml"

    def load(content, config_type=Config):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Assembly(config=config_type).load_config(path)

    return load


def test_a_file_loads_into_nested_types(load):
    config = load('home = "/srv"\n[mail]\nhost = "é"\n[auth]\nscopes = ["a"]')
    assert config == Config(home=Path("/srv"), mail=Mail("é"), auth=AuthConfig(scopes=["a"]))


def test_a_file_saved_on_windows_loads_the_same(load):
    assert load('\ufeffname = "é"\r\n[mail]\r\nhost = "h"\r\n') == Config("é", mail=Mail("h"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '[mail]\nhost = "h"\nport = "x"',
            r"shop.toml: mail\.port: Input should be a valid integer",
        ),
        ("[mail]\nport = 1", r"mail\.host: this key is required"),
        ('nmae = "x"', r"nmae: unknown key. Did you mean 'name'\?"),
        (
            '[[relays]]\nhost = "h"\nprot = 1',
            r"relays\[0\]\.prot: unknown key. Did you mean 'port'",
        ),
        ('[auth]\njwks = "x"', r"auth\.jwks: unknown key. Did you mean 'jwks_url'"),
        ('workers = "x"\nname = 1', r"(?s)name: .*\n.*workers: "),
        ('name = "a"\nname = "b"\n', r"not valid TOML: .*line 2"),
        ('name = "é"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_error_names_the_key_or_the_cause(load, content, message):
    with pytest.raises(ConfigError, match=message):
        load(content)


def test_an_error_does_not_repeat_a_value(load):
    with pytest.raises(ConfigError) as caught:
        load('workers = "hunter2"')
    assert "hunter2" not in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.toml: No such file"):
        Assembly().load_config(tmp_path / "gone.toml")


def test_a_pydantic_model_works_and_may_allow_other_keys(load):
    class Model(pydantic.BaseModel):
        port: int

    class OpenModel(Model, extra="allow"):
        pass

    assert load("port = 1\nmore = 2", OpenModel).more == 2
    with pytest.raises(ConfigError, match="more: unknown key"):
        load("port = 1\nmore = 2", Model)


def test_a_type_that_cannot_be_filled_says_what_can(load):
    class Plain:
        pass

    with pytest.raises(ConfigError, match="Use a dataclass"):
        load("", Plain)


def test_with_no_type_keys_become_attributes(load):
    config = load('db_url = "x"\n[[relays]]\nhost = "h"', None)
    assert (config.db_url, config.relays[0].host) == ("x", "h")


def test_with_no_config_the_types_defaults_apply():
    assert Assembly(extends=Assembly(config=Config)).assemble().config == Config()
    assert Assembly().assemble().config is None
    with pytest.raises(ConfigError, match=r"no config was given.*'host'"):
        Assembly(config=Mail).assemble()


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\x7f")), st.integers(-(2**63), 2**62)
)
def test_any_value_arrives_as_written(load, name, workers):
    content = f"name = {json.dumps(name, ensure_ascii=False)}\nworkers = {workers}"
    assert load(content) == Config(name, workers)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(
        st.sampled_from(
            ["name", "mail", "relays", "auth", "x", ".", "=", "[", "]", "{", "}", "1", '"a"', "\n"]
        )
    )
)
def test_any_text_gives_a_config_or_a_config_error(load, pieces):
    try:
        outcome = load("".join(pieces))
    except ConfigError as error:
        outcome = str(error)
    assert isinstance(outcome, Config) or "shop.toml: " in outcome
