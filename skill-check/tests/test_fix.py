import subprocess
import sys

import pytest

from skill_check._cli import main

FILES = {
    "scripts/ship.sh": "echo ship\n",
    "src/shop/__init__.py": "",
    "src/shop/cli.py": "print('cli')\n",
    "src/shop/api.py": "print('api')\n",
    "tests/test_cart.py": "def test_add(): ...\n",
    "docs/setup.md": "# Linux\n",
}


def fixed(repo, text, old, new, name="AGENTS.md"):
    repo.commit({**FILES, name: text})
    repo.move(old, new)
    repo.commit()
    status, _ = repo.run("--fix")
    return status, (repo.root / name).read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "before", "after"),
    [
        ("src/shop/cli.py", "src/shop/main.py", "`src/shop/cli.py:3`", "`src/shop/main.py:3`"),
        (
            "src/shop/cli.py",
            "src/shop/cmd/run.py",
            "`python -m shop.cli`",
            "`python -m shop.cmd.run`",
        ),
        ("src/shop", "lib/store", "`src/shop/` src/shop/api.py.", "`lib/store/` lib/store/api.py."),
        ("scripts", "tools/scripts", "`./scripts/ship.sh -n`", "`./tools/scripts/ship.sh -n`"),
        ("scripts/ship.sh", "ship.sh", "`scripts/ship.sh -n`", "`./ship.sh -n`"),
        (
            *("scripts/ship.sh", "scripts/ci/go.sh"),
            *("`cd scripts && sh 'ship.sh'`", "`cd scripts && sh 'ci/go.sh'`"),
        ),
        (
            *("tests/test_cart.py", "tests/test_till.py"),
            *("`pytest tests/test_cart.py::test_add`", "`pytest tests/test_till.py::test_add`"),
        ),
        (
            *("docs/setup.md", "docs/set (up).md"),
            *('[a](docs/setup.md#linux "b")', '[a](docs/set%20%28up%29.md#linux "b")'),
        ),
        (
            *("docs/setup.md", "INSTALL.md"),
            "@docs/setup.md [`docs/setup.md`](docs/setup.md) [a] [a]\n\n[a]: ./docs/setup.md",
            "@INSTALL.md [`INSTALL.md`](INSTALL.md) [a] [a]\n\n[a]: ./INSTALL.md",
        ),
        (
            *("src/shop/cli.py", "src/shop/run.py"),
            *(
                "```\nsrc/shop/\n├── api.py\n└── cli.py\n```",
                "```\nsrc/shop/\n├── api.py\n└── run.py\n```",
            ),
        ),
    ],
)
def test_a_rename_is_mended_in_the_way_that_the_path_was_written(repo, old, new, before, after):
    assert fixed(repo, before, old, new) == (0, after.encode())


def test_a_link_is_mended_from_its_own_folder(repo):
    result = fixed(repo, "[a](../setup.md)", "docs/setup.md", "guide/setup.md", "docs/a/b.md")
    assert result == (0, b"[a](../../guide/setup.md)")


@pytest.mark.parametrize(
    ("new", "text"),
    [
        ("scripts/ship; rm.sh", "`sh scripts/ship.sh`"),
        ("scripts/go.sh", '`sh scripts/"ship.sh"`'),
        ("scripts/go.sh", "## `scripts/ship.sh`\n\n[a](#scriptsshipsh)"),
        ("ci/ship.sh", "```\n├── docs/\n└── scripts/\n    └── ship.sh\n```"),
    ],
)
def test_what_cannot_be_written_safely_is_left(repo, new, text):
    repo.write({"scripts/other.sh": "other"})
    assert fixed(repo, text, "scripts/ship.sh", new) == (1, text.encode())


SCRIPT = "# A line of the licence\n" * 30 + "".join(f"step {n}\n" for n in range(5))


@pytest.mark.parametrize(
    ("files", "is_mended"),
    [
        ({"ci/go.sh": f"{SCRIPT}more\n"}, True),
        ({"ci/a.sh": SCRIPT, "ci/b.sh": SCRIPT}, False),
        ({"mac/ship.sh": f"{SCRIPT}mac\n", "linux/ship.sh": f"{SCRIPT}linux\n"}, False),
        ({"ci/plot.sh": SCRIPT.replace("step", "plot")}, False),
    ],
    ids=["edited", "two copies", "two versions", "only the licence"],
)
def test_gits_rename_is_used_only_if_it_is_the_one_successor(repo, files, is_mended):
    repo.commit({"scripts/ship.sh": SCRIPT, "AGENTS.md": "`sh scripts/ship.sh`"})
    (repo.root / "scripts/ship.sh").unlink()
    repo.commit(files)
    assert "was moved to" in repo.run()[1]
    assert (repo.run("--fix")[0] == 0) == bool(repo.git("status", "--short")) == is_mended


def test_a_folder_that_was_emptied_in_two_steps_is_left(repo):
    repo.commit({"AGENTS.md": "`lib/pkg/`", **{f"lib/pkg/{n}.py": f"file {n}" for n in range(5)}})
    for n in range(3):
        repo.move(f"lib/pkg/{n}.py", f"core/{n}.py")
    repo.commit()
    repo.move("lib/pkg", "attic")
    assert repo.run("--fix")[0] == 1


def test_a_module_that_moves_under_src_keeps_its_package(repo):
    repo.write({"shop/run.py": "run"})
    result = fixed(repo, "`python -m shop.run`", "shop/run.py", "src/shop/go.py")
    assert result == (0, b"`python -m shop.go`")


def test_a_folder_that_was_split_is_left(repo):
    repo.commit({**FILES, "src/shop/web.py": "web", "AGENTS.md": "`src/shop/`"})
    repo.move("src/shop/cli.py", "bin/main.py")
    repo.move("src/shop", "lib")
    repo.commit()
    assert repo.run("--fix")[0] == 1
    assert not repo.git("status", "--short")


def test_the_links_of_a_document_that_moved_are_mended(repo):
    repo.commit({**FILES, "docs/guide.md": "[a](setup.md#linux) [b](../scripts/)"})
    repo.move("docs/guide.md", "docs/dev/guide.md")
    assert repo.run("--fix")[0] == 0
    text = (repo.root / "docs/dev/guide.md").read_text()
    assert text == "[a](../setup.md#linux) [b](../../scripts/)"


def test_a_path_is_mended_all_through_its_document(repo):
    text = "`sh scripts/ship.sh`\n\nIf you wish, try `scripts/%s`."
    status, mended = fixed(repo, text % "ship.sh", "scripts/ship.sh", "scripts/go.sh")
    assert (status, mended.count(b"scripts/go.sh")) == (0, 2)


def test_a_slip_of_case_needs_no_history(repo):
    repo.write({**FILES, "README.md": "[a](docs/Setup.md)"})
    assert repo.run("--fix")[0] == 0
    assert (repo.root / "README.md").read_text() == "[a](docs/setup.md)"


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf`%s`, \xc3\xa9 `%s`  \r\n\r\n\t\r\nend",
        b"caf\xe9 \xe2\x82 `%s`\rthen\xc2\xa0`%s`\r",
        b"`myscripts/ship.sh`\x0c `%s`\n\n| a |\n|---|\n|\t`%s` |\n\n\n",
    ],
    ids=["windows", "latin-1", "table"],
)
def test_no_other_byte_changes_and_the_diff_shows_it_first(repo, saved):
    old, new = b"scripts/ship.sh", b"tools/go.sh"
    repo.commit({**FILES, "my notes/AGENTS.md": saved % (old, old)})
    (file := repo.root / "my notes/AGENTS.md").chmod(0o750)
    repo.move(old.decode(), new.decode())
    repo.commit()
    diff = subprocess.run([sys.executable, "-m", "skill_check", "--diff"], capture_output=True)
    assert (diff.returncode, repo.git("status", "--short")) == (1, "")
    assert main(["--fix"]) == 0
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (saved % (new, new), 0o750)
    subprocess.run(
        ["git", "apply", "--reverse", "--whitespace=nowarn"], input=diff.stdout, check=True
    )
    assert file.read_bytes() == saved % (old, old)


def test_a_linked_document_stays_a_link(repo):
    (repo.root / "CLAUDE.md").symlink_to("AGENTS.md")
    assert fixed(repo, "`scripts/ship.sh`", "scripts", "ci") == (0, b"`ci/ship.sh`")
    assert (repo.root / "CLAUDE.md").is_symlink()


def test_a_skills_link_is_mended_too(repo):
    skill = "---\nname: ship\ndescription: x\n---\n[a](../%s)"
    result = fixed(repo, skill % "docs/setup.md", "docs", "guide", "ship/SKILL.md")
    assert result == (0, (skill % "guide/setup.md").encode())
