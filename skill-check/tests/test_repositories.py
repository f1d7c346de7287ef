import os

import pytest

READ = [
    *("README", "docs/a.MD", "docs/a.mdx", ".claude/commands/plan.md", ".cursor/rules/a.mdc"),
    *(".cursorrules", "skills/plan/references/a.md", "docs/release-process.md", "logs/keep.md"),
]
NOT_READ = [
    *("CHANGELOG.md", "docs/release_notes/1.md", ".planning/a.md", "docs/MIGRATION_PLAN.md"),
    *("docs/adr/1.md", "docs/decisions.md", "vendor/a/README.md", "node_modules/a/README.md"),
    *("build/a.md", "logs/a.md", "docs/local.md", "env/a.md", "checkout/a.md", "a.yml", "a.py"),
]


def test_which_documents_are_read(repo):
    files = dict.fromkeys(READ + NOT_READ, "`make gone`") | {
        ".gitignore": "/build/\r\n[z-a]\r\n\\\r\nlogs/*\r\n!logs/keep.md\r\n",
        "docs/.gitignore": "/local.md",
        **dict.fromkeys(["env/pyvenv.cfg", "checkout/.git", "skills/plan/SKILL.md"], ""),
    }
    assert {citation.path for citation in repo.check(files).citations} == set(READ)


def test_a_linked_document_is_read_once(repo):
    (repo.root / "AGENTS.md").symlink_to("CLAUDE.md")
    assert [c.path for c in repo.check({"CLAUDE.md": "`make gone`"}).citations] == ["CLAUDE.md"]


def test_nothing_outside_is_read(repo):
    (outside := repo.root.parent / "outside").mkdir()
    (outside / "rules.mk").write_text("secret:")
    (outside / "a.md").write_text("`make private`")
    (repo.root / "a.md").symlink_to(outside / "a.md")
    (repo.root / "linked").symlink_to(outside)
    makefile = f"include ../outside/rules.mk {outside}/rules.mk linked/*.mk"
    assert repo.verdicts({"Makefile": makefile, "b.md": "`make secret`"}) == {"secret": "unknown"}


def test_an_unreadable_file_is_named_and_the_rest_is_checked(repo):
    os.mkfifo(repo.root / "pipe.md")
    report = repo.check(
        {
            "wide.md": "`make gone`".encode("utf-16"),
            "huge.md": b"x" * (5 << 20),
            ".github/workflows/ci.yml": "run: [make x",
            "app/Makefile": b"\0",
            "app/README.md": "`make inner`",
            "Makefile": "",
            "README.md": "`make gone`",
        }
    )
    names = [".github/workflows/ci.yml", "app/Makefile", "huge.md", "pipe.md", "wide.md"]
    assert [(p.path, p.code) for p in report.problems] == [(name, "unreadable") for name in names]
    assert [citation.verdict for citation in report.citations] == ["missing", "unknown"]
    assert report.exit_status == 2


@pytest.mark.parametrize(
    ("frontmatter", "fault"),
    [
        ("name: deploy\ndescription: >\n  Ships it.\nmodel: any\nmetadata: {a: b}", None),
        ("description: x", "has no name"),
        ("name: deploy\ndescription:", "1 to 1,024 characters"),
        (f"name: deploy\ndescription: {'x' * 1025}", "has 1,025"),
        (f"name: deploy\ndescription: x\ncompatibility: {'x' * 501}", "1 to 500"),
        ("name: Deploy\ndescription: x", "must be lowercase"),
        ("name: de--ploy\ndescription: x", "single inner hyphens"),
        ("name: ship\ndescription: x", "its folder's name"),
        ("name: deploy\ndescription: [x]", "must be text"),
        ("name: deploy\ndescription: Use when: x", "quote a value"),
    ],
)
def test_a_skills_frontmatter(repo, frontmatter, fault):
    text = f"---\n{frontmatter}\n---\n".replace("\n", "\r\n").encode("utf-8-sig")
    problems = repo.check({"skills/deploy/SKILL.md": text}).problems
    assert [fault in problem.message for problem in problems] == [True] * bool(fault)


def test_a_skills_links_must_lead_to_files(repo):
    skill = """\
        ---
        name: deploy
        description: x
        ---
        [a](refs/my%20notes.md#top) [b](https://example.com/x.md) [c](#here) `[d](no.md)`
        [e](refs/gone.md)
        """
    report = repo.check({"deploy/SKILL.md": skill, "deploy/refs/my notes.md": ""})
    assert [(p.line, p.code) for p in report.problems] == [(6, "skill-link")]
    assert report.exit_status == 1


def test_a_skill_among_fixtures_may_be_wrong_on_purpose(repo):
    files = {"evals/fixtures/bad/SKILL.md": "", "skills/tests/SKILL.md": ""}
    assert [problem.path for problem in repo.check(files).problems] == ["skills/tests/SKILL.md"]


@pytest.mark.parametrize("folder", ["my-project", "demo", "tests", "evals"])
def test_a_skill_is_checked_in_a_folder_that_may_hold_real_ones(repo, folder):
    path = f"{folder}/.claude/skills/deploy/SKILL.md"
    assert [problem.path for problem in repo.check({path: ""}).problems] == [path]
