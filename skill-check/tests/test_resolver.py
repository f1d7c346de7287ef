import pytest

TREE = {
    "Makefile": "top:",
    "app/Makefile": "inner:",
    "app/extra.mk": "extra:",
    "other/Makefile": "theirs:",
    "native/Makefile.am": "",
}


@pytest.mark.parametrize(
    ("document", "command", "verdict"),
    [
        ("app/docs/a.md", "make inner", "exists"),
        ("app/docs/a.md", "make top", "exists"),
        ("app/docs/a.md", "make theirs", "unknown"),
        ("app/docs/a.md", "make gone", "missing"),
        ("a.md", "make -C app inner", "exists"),
        ("a.md", "make -Capp top", "missing"),
        ("a.md", "make --directory=app -f extra.mk extra", "exists"),
        ("a.md", "make -f app/extra.mk top", "missing"),
        ("a.md", "cd app && make top", "missing"),
        ("a.md", "cd app\nmake inner", "exists"),
        ("a.md", "cd app\nmake top", "unknown"),
        ("a.md", "cd app\ncd ..\nmake top", "exists"),
        ("a.md", "cd other\ncd app\nmake inner", "exists"),
        ("a.md", "(cd app && true)\nmake top", "exists"),
        ("a.md", "cd build\nmake gone", "unknown"),
        ("a.md", "cd /usr/src && make gone", "unknown"),
        ("a.md", "git clone https://example.com/me/shop.git\ncd shop\nmake gone", "missing"),
        ("a.md", "git clone https://example.com/you/app\ncd app\nmake gone", "unknown"),
        ("native/a.md", "make install", "unknown"),
    ],
)
def test_which_makefile_a_command_means(repo, document, command, verdict):
    assert [*repo.verdicts({**TREE, document: f"```\n{command}\n```"}).values()] == [verdict]


def test_without_any_makefile_only_an_agent_file_is_sure_to_be_wrong(repo):
    files = {"AGENTS.md": "`make test`", "docs/your-project.md": "`make lint`"}
    assert repo.verdicts(files) == {"test": "missing", "lint": "unknown"}
