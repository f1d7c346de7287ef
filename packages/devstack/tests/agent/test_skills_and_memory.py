import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack import ConfigError, Identity
from devstack.agent import Finish, Script, Skill, run_query
from devstack.agent._planning.skills import read

SHOWING = Script(lambda ctx: Finish([skill.name for skill in ctx.skills]))


def save(folder, content):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_bytes(content)
    return folder / "SKILL.md"


def test_the_planner_sees_a_capped_directory_nearest_first(boot, tmp_path):
    for name in ("a", "b", "c", "d", "e", "f", "refunds"):
        save(tmp_path / name, f"---\nname: {name}\ndescription: About {name}.\n---\n".encode())
    stack = boot({"skills": {"folders": [tmp_path]}}, planner=SHOWING)
    assert run_query(stack, "Two REFUNDS, please").result == ["refunds", "a", "b", "c", "d"]


def test_skills_can_be_overridden(boot):
    skills = [Skill("a", "one"), Skill("b", "two")]
    stack = boot({"skills": {"limit": 1}}, skills=skills, planner=SHOWING)
    assert run_query(stack, "two").result == ["b"]


@pytest.mark.parametrize(
    "content",
    [
        b"---\nname: no\ndescription: Caf\xc3\xa9\n---\nA\n---\nB\n",
        b"\xef\xbb\xbf--- \r\nname: no\r\ndescription: >\r\n  Caf\xc3\xa9\r\n---\r\nA\r\n---\r\nB",
        b"\n---\nname: 'no'\ndescription: Caf\xc3\xa9\nlicense: MIT\n---\n\nA\n---\nB\n\n",
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(save(tmp_path, content)) == Skill("no", "Café", "A\n---\nB")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# Title\n", "must begin with YAML front matter"),
        (b"---\nname: a\n---\n", "needs a description"),
        (b"---\n- a\n---\n", "needs a name"),
        (b"---\nname: a\ndescription: b: c\n---\n", "not valid YAML"),
        ("---\nname: a\n---\n".encode("utf-16"), "save it as UTF-8"),
        pytest.param(b" " * (2**20 + 1), "1 MiB", id="large"),
    ],
)
def test_a_bad_skill_fails_the_boot(boot, tmp_path, content, message):
    save(tmp_path, content)
    with pytest.raises(ConfigError, match=rf"SKILL\.md: .*{message}"):
        boot({"skills": {"folders": [tmp_path]}})


def test_a_folder_without_skills_or_with_namesakes_fails_the_boot(boot, tmp_path):
    with pytest.raises(ConfigError, match=r"no SKILL\.md in"):
        boot({"skills": {"folders": [tmp_path]}})
    for name in "ab":
        save(tmp_path / name, b"---\nname: same\ndescription: x\n---\n")
    with pytest.raises(ConfigError, match="both name the skill 'same'"):
        boot({"skills": {"folders": [tmp_path]}})


texts = st.text(st.characters(codec="utf-8", exclude_characters="\r"), max_size=20).map(str.strip)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(texts.filter(bool), texts.filter(bool), texts)
def test_any_skill_survives_its_file(tmp_path_factory, name, description, body):
    front = yaml.safe_dump({"name": name, "description": description})
    path = save(tmp_path_factory.getbasetemp() / "skill", f"---\n{front}---\n{body}".encode())
    assert read(path) == Skill(name, description, body)


def test_memory_holds_a_sessions_recent_turns(boot):
    planner = Script(lambda ctx: Finish([turn.query for turn in ctx.memory]))
    stack = boot({"memory": {"turns": 2}}, planner=planner)
    assert [run_query(stack, query).result for query in "abcd"] == [[], ["a"], [*"ab"], [*"bc"]]
    assert run_query(stack, "e", identity=Identity("dev", "dev", "another")).result == []
    forgetful = boot(planner=planner)
    assert [run_query(forgetful, query).result for query in "ab"] == [[], []]


def test_a_yaml_error_gives_its_line_in_the_file(boot, tmp_path):
    (tmp_path / "SKILL.md").write_text("---\nname: a\ndescription: Use when: asked\n---\n")
    with pytest.raises(ConfigError, match="at line 3, column 22"):
        boot({"skills": {"folders": [tmp_path]}})
