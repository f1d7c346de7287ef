import json
from pathlib import Path

import pytest

from skill_check._cli import main

ROOT = Path(__file__).parents[2]
STALE = {
    "Makefile": ".PHONY: lint\ntest:\nui-tests:\n",
    "other/Makefile": "deploy:",
    "README.md": "`make test`, `make ui-test`\n`make lint` `make deploy` in other/",
}


def test_text_gives_the_place_the_near_names_and_every_count(repo):
    repo.write(STALE)
    assert repo.run() == (
        1,
        "README.md:1:20: missing: make ui-test: no such target in Makefile. "
        "Did you mean ui-tests, test?\n"
        "README.md:2:7: empty: make lint: it is only under .PHONY at Makefile:1, "
        "so it does nothing\n"
        "5 citations in 1 document: 2 exists, 1 missing, 1 empty, 1 unknown\n",
    )


def test_unknown_fails_only_under_strict(repo):
    repo.write({**STALE, "README.md": "`make deploy` in other/"})
    assert [repo.run(*flags)[0] for flags in ([], ["-v"], ["--strict"])] == [0, 0, 1]
    assert "the document points to other, which has it at other/Makefile:1" in repo.run("-v")[1]


def test_json_has_every_citation_from_any_folder(repo, monkeypatch):
    repo.write({**STALE, "a/SKILL.md": ""})
    monkeypatch.chdir("other")
    report = json.loads(repo.run("--format", "json")[1])
    assert (report["version"], len(report["citations"])) == (1, 5)
    assert report["citations"][1] == {
        "path": "README.md",
        "line": 1,
        "column": 20,
        "runner": "make",
        "target": "ui-test",
        "verdict": "missing",
        "reason": "no such target in Makefile",
        "suggestions": ["ui-tests", "test"],
        "kind": "command",
        "text": "make ui-test",
        "fails": True,
    }
    assert list(report["problems"][0]) == ["path", "line", "code", "message"]


@pytest.mark.parametrize("form", ["text", "github"])
def test_a_documents_text_stays_text(repo, form):
    repo.write({"Makefile": "", "a,b\n::error x.md": "`make go\x1bcne`"})
    finding, _ = repo.run("--format", form)[1].splitlines()
    assert "go\\x1bcne" in finding
    assert finding.startswith("::error file=a%2Cb%0A%3A%3Aerror" if form == "github" else "a,b\\n")


def test_naming_documents_narrows_the_check_and_git_is_optional(repo):
    (repo.root / ".git").rmdir()
    repo.write({**STALE, "docs/good.md": "`make test`"})
    assert [repo.run(path)[0] for path in ("docs/good.md", "docs", "absent")] == [0, 1, 2]


def test_list_shows_where_each_target_is(repo):
    repo.write(STALE)
    listed = "Makefile:2: make test\nMakefile:3: make ui-tests\nother/Makefile:1: make deploy\n"
    assert repo.run("--list") == (0, listed)


def test_an_empty_list_says_where_it_looked(repo):
    assert repo.run("--list") == (0, f"skill-check: there are no targets under {repo.root}\n")


def test_undocumented_targets_are_reported_on_request(repo):
    repo.write({**STALE, "README.md": "`make test`"})
    assert repo.run()[0] == 0
    assert (
        "Makefile:3:1: undocumented: no manual mentions make ui-tests"
        in repo.run("--undocumented")[1]
    )


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ('ignore = ["ui-*", "make lint"]', 0),
        ('ignore = ["ui-*", "lint"]\nstrict = true', 1),
        ('exclude = ["/README.md"]', 0),
        ('exclude = ["/README.md"]\ninclude = ["CHANGELOG.md"]', 1),
        ("runners = []", 0),
        *[
            (bad, 2)
            for bad in ("exlude = []", 'exclude = "a"', "version = 2", "=", 'runners = ["x"]')
        ],
    ],
)
@pytest.mark.parametrize("file", ["skill-check.toml", "pyproject.toml"])
def test_settings(repo, file, settings, status):
    table = "[tool.skill-check]\n" if file == "pyproject.toml" else "\ufeff"
    repo.write({**STALE, "CHANGELOG.md": "`make gone`", file: table + settings})
    found, output = repo.run()
    assert found == status
    assert output.startswith(f"skill-check: {file}") == (status == 2)


def test_the_readme_runs(run_examples, pytester):
    pytester.mkdir(".git")
    run_examples(ROOT / "skill-check" / "README.md")


def test_under_json_an_error_is_also_an_object_and_both_are_escaped(repo, capsys):
    assert main(["--json", "ab\x1bsent"]) == 2
    output, errors = capsys.readouterr()
    assert json.loads(output) == {"ok": False, "error": "ab\\x1bsent does not exist"}
    assert errors == "skill-check: ab\\x1bsent does not exist\n"


def test_under_json_a_refused_baseline_prints_only_json(repo, capsys):
    repo.write({"README.md": b"\0"})
    assert main(["--json", "--write-baseline"]) == 2
    output, errors = capsys.readouterr()
    assert json.loads(output)["ok"] is False
    assert "README.md is binary" in errors


@pytest.mark.parametrize(
    ("no_color", "term", "is_bold"),
    [("", "xterm", True), ("1", "xterm", False), ("", "dumb", False)],
)
def test_colour_needs_a_terminal_that_wants_it(repo, monkeypatch, no_color, term, is_bold):
    repo.write(STALE)
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", no_color)
    monkeypatch.setenv("TERM", term)
    assert ("\x1b[1m" in repo.run()[1]) == is_bold
