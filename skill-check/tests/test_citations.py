import random

import pytest

MAKEFILE = {"Makefile": "build test:\n\ttrue\n", "docs/Makefile": "html:\n\ttrue\n"}


def cited(repo, text, name="README.md"):
    report = repo.check({**MAKEFILE, name: text.encode()})
    assert not report.problems
    return " ".join(citation.target for citation in report.citations)


@pytest.mark.parametrize(
    ("command", "targets"),
    [
        ("make build test", "build test"),
        ("$ make build", "build"),
        ("(venv) me@box:~/shop$ make build", "build"),
        ("> make build", "build"),
        ("make \\\n  build \\\n  test", "build test"),
        (
            "make build && gmake gone || /usr/bin/make test; make lost | tee log",
            "build gone test lost",
        ),
        ("sudo -u me env CI=1 time make gone", "gone"),
        ("CFLAGS='-O2 -g' make gone V=1 'A=b c' B:=d", "gone"),
        ("make -j 4 -l2.5 -k -I include -o old gone", "gone"),
        ("make -j $(nproc) gone", "gone"),
        ("make -j gone", "gone"),
        ("make gone > log 2>&1 < /dev/null", "gone"),
        ("make gone  # then make lost", "gone"),
        ("make gone      Runs every slow test", "gone"),
        ("make gone - runs tests", "gone"),
        ("make gone (slow; see below)", "gone"),
        ("uv run --with make --frozen make gone", "gone"),
        ("nix develop .#ci -c make gone", "gone"),
        ("bash -lc 'make gone && make test'", "gone test"),
        ("if make gone; then make test; fi", "gone test"),
        ("$ make build\nmake believe\nmake: *** No rule", "build"),
        ("cat > Makefile <<EOF\nmake inner\nEOF\nmake test", "test"),
        ('git commit -m "first\nmake faster"\nmake test', "test"),
        ("echo it's fine\nmake test", "test"),
        ("make build <name>", "build"),
        ("make build / test", "build test"),
        *[
            (command, "")
            for command in (
                *("# make gone", "echo make gone", "sudo apt install make gcc", "cmake gone"),
                *("./make gone", "cargo make gone", "docker run image make gone", "make"),
                *("make <target>", "make [target]", "make $TARGET", "make test-*", "make ..."),
                *("make test-{a,b}", "make TARGET", "make your-target", "make --help gone"),
                *("make it more focused.", "make sure test passes", "make small fast programs"),
            )
        ],
    ],
)
def test_what_a_block_cites(repo, command, targets):
    assert cited(repo, f"```sh\n{command}\n```\n") == targets


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("Please make gone happen.", ""),
        ("Run `make gone`, or ``make test``.", "gone test"),
        ("> Run `make\n> gone`.", "gone"),
        ("| `make gone` | x |\n|---|---|\n| `make test` | y |", "gone test"),
        ("~~~~ Console title=x\nmake gone\n~~~~", "gone"),
        ("1. Do\n\n\t```\n\tmake gone\n\t```", "gone"),
        ("Then:\n\n    make gone", "gone"),
        ("```\nmake gone", "gone"),
        ("```python\nmake gone\n```", ""),
        ("````markdown\n```\nmake gone\n```\n````", ""),
        ("<!-- `make gone` <code>make gone</code> -->", ""),
        ("A <code>make gone</code>.\n\n<pre>\nmake test\n</pre>", "gone test"),
        ("!!! note\n\n    To\n    make gone, run `make test`.", "test"),
        ('=== "Linux"\n\n    ```sh\n    make gone\n    ```', "gone"),
        ('<Tabs>\n  <Tab label="a">\n```sh\nmake gone\n```\n  </Tab>\n</Tabs>', "gone"),
        ("```{note}\nRun `make gone`.\n```\n```{code-block} sh\nmake test\n```", "gone test"),
        ("There is no\n`make gone` or `make lost`; use `make test`.", "test"),
        ("`make gone` was removed. Run `make lost` instead of `make old`.", "lost"),
        ("There is no\n`make gone` / `make lost`.", ""),
        ("Do not skip `make gone`.", "gone"),
    ],
)
def test_what_markdown_cites(repo, text, targets):
    assert cited(repo, text) == targets


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("Run ``make\ngone`` or :command:`make test`, and make lost.", "gone test"),
        ("Run::\n\n    make gone\n\nand make lost.", "gone"),
        ("- Run::\n\n      make gone\n\n  to\n  make lost", "gone"),
        (".. code-block:: console\n   :caption: x\n\n   $ make gone\n   make output", "gone"),
        (".. code-block:: python\n\n   make gone", ""),
        (".. note::\n\n   To\n   make lost, run ``make gone``.", "gone"),
        (".. a comment\n   ``make gone``\n\n``make test``", "test"),
        (".. skill-check: ignore\n\n.. code:: sh\n\n   make gone\n\n``make test``", "test"),
    ],
)
def test_what_rest_cites(repo, text, targets):
    assert cited(repo, text, "guide.rst") == targets


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("`make gone` <!-- skill-check: ignore -->\n`make lost`", "lost"),
        ("<!-- skill-check: ignore -->\n\n```\nmake gone\n\nmake away\n```\n\n`make lost`", "lost"),
        ("{/* skill-check: ignore */}\n`make gone`\n`make away`\n\n`make lost`", "lost"),
        ("```\nmake gone # skill-check: ignore\nmake lost\n```", "lost"),
        ("```\n# skill-check: ignore\nmake gone\nmake lost\n```", "lost"),
        ("`make gone`\n\n<!-- skill-check: ignore-file -->", ""),
        ("Write `<!-- skill-check: ignore-file -->`.\n\n`make lost`", "lost"),
    ],
)
def test_a_comment_ignores_a_line_a_block_or_a_file(repo, text, targets):
    assert cited(repo, text) == targets


PAGE = "# Café ☕\n\n- é `make gone`\n\n  > ```\n  > cd . &&\\\n  >\tmake 'lost'\n  > ```\n"


@pytest.mark.parametrize(
    "saved",
    [
        PAGE.encode(),
        PAGE.replace("\n", "\r\n").encode("utf-8-sig"),
        PAGE.replace("\n", "\r").encode(),
        PAGE.encode("latin-1", "replace"),
    ],
    ids=["clean", "windows", "cr", "latin-1"],
)
def test_a_place_is_the_targets_however_the_file_was_saved(repo, saved):
    citations = repo.check({**MAKEFILE, "README.md": saved}).citations
    assert [(c.line, c.column) for c in citations] == [(3, 11), (7, 11)]


@pytest.mark.parametrize("name", ["page.md", "page.rst"])
def test_any_text_is_read_and_every_place_is_right(repo, name):
    pieces = [
        *("make gone", "make test", "`", "``", "```", "~~~", "\n", "\n", "\n\n", " ", "    ", "\t"),
        *(
            "> ",
            "- ",
            "$ ",
            "::",
            ".. ",
            "é",
            "&&",
            "(",
            ")",
            "<",
            ">",
            "|",
            "#",
            "<code>",
            "</code>",
        ),
        *("cd ", "<<A", "!!! x", "<!--", "-->", "sh -c ", "[a](b)", "\x0c", "\u2028"),
    ]
    chance, seen = random.Random(1), 0
    for _ in range(400):
        text = "".join(chance.choices(pieces, k=40))
        for citation in repo.check({**MAKEFILE, name: text.encode()}).citations:
            line = text.split("\n")[citation.line - 1]
            assert line[citation.column - 1 :].startswith(citation.target), text
            seen += 1
    assert seen > 10


def test_workflow_steps_are_checked_in_their_folders(repo):
    workflow = """
        jobs:
          one:
            steps:
              - name: make believe
                run: make gone
              - run: |
                  make build ${{ matrix.extra }}
                  cd docs
                  make test
              - run: >
                  make
                  html
                working-directory: docs
          other:
            steps:
              - {uses: actions/checkout@v4, with: {repository: a/b}}
              - run: "make theirs"
        """
    report = repo.check({**MAKEFILE, ".gitea/workflows/ci.yml": workflow}, kinds=["command"])
    assert [(c.line, c.target, c.verdict) for c in report.citations] == [
        (6, "gone", "missing"),
        (8, "build", "exists"),
        (10, "test", "missing"),
        (13, "html", "exists"),
        (18, "theirs", "unknown"),
    ]


def test_a_no_break_space_is_a_space(repo):
    files = {"Makefile": "lint:", "README.md": "`make\xa0lint\xa0gone`"}
    assert repo.verdicts(files) == {"lint": "exists", "gone": "missing"}


@pytest.mark.parametrize(
    ("text", "quoted"),
    [
        ("`npm run gone -- --fast`", "npm run gone -- --fast: gone"),
        ("`CI=1 gmake -C docs 'gone' && true`", "gmake -C docs 'gone': gone"),
        ("```\nmake test \\\n    gone  # Slow\n```", "make test gone"),
    ],
)
def test_a_finding_quotes_the_command_as_the_manual_has_it(repo, text, quoted):
    repo.write({**MAKEFILE, "package.json": "{}", "README.md": text})
    assert f": missing: {quoted}: no such" in repo.run()[1]


@pytest.mark.parametrize(
    ("name", "text", "outcome"),
    [
        ("docs/a.md", "Give the command that starts your app:\n\n- `make start`", "unknown"),
        ("README.md", "In your own project, run:\n\n```\nmake start\n```", "unknown"),
        ("AGENTS.md", "We should add a new target, `make start`.", "unknown"),
        ("docs/a.md", "## Proposed targets\n\n| a |\n|---|\n| `make start` |", "unknown"),
        ("docs/a.md", "It runs any command, such as `make start`.", "warns"),
        ("docs/a.md", "```\ncargo build\ngo build\nbundle install\nmake start\n```", "warns"),
        ("AGENTS.md", "In the root of the tools repo, run `make push-agent`.", "warns"),
        ("specs/012-teams/a.md", "`make push-agent`", "warns"),
        ("docs/templates/a.md", "`make push-agent`", "warns"),
        ("docs/a.md", "It runs any command, such as `make push-agent`.", "fails"),
        ("CONTRIBUTING.md", "Check your code, for example with `make start`.", "fails"),
        ("AGENTS.md", "TODO: add `make start`.", "unknown"),
        ("AGENTS.md", "`make start` will be added soon.", "unknown"),
        ("AGENTS.md", "Add `make start` to your shell's profile.", "fails"),
        ("AGENTS.md", "To add a new task, run `make start`.", "fails"),
        ("AGENTS.md", "Add a new script there, and then run:\n\n```\nmake start\n```", "fails"),
        ("README.md", "Check your code on your machine with `make start`.", "fails"),
        ("docs/database-migration.md", "`make start`", "fails"),
        (".github/pull_request_template.md", "- [ ] `make start`", "fails"),
        ("README.md", "To add a migration, run `make start`.", "fails"),
        ("README.md", "It starts your app. To work on it here, run `make start`.", "fails"),
    ],
)
def test_an_example_or_a_proposal_does_not_fail(repo, name, text, outcome):
    assert list(repo.outcomes({**MAKEFILE, name: text}).values()) == [outcome]


def test_a_script_on_a_site_for_users_is_only_a_warning(repo):
    files = {"package.json": "{}", "docs/a.mdx": "`npm run sync`", "docs/b.md": "`npm run ship`"}
    assert repo.outcomes(files) == {"sync": "warns", "ship": "fails"}


@pytest.mark.parametrize(("name", "outcome"), [("engine", "warns"), ("shop", "fails")])
def test_a_clone_of_another_repository_holds_for_the_next_block(repo, name, outcome):
    text = f"```\ngit clone https://example.com/{name}\ncd {name}\n```\n\n`make watch`"
    config = '[remote "origin"]\n\turl = https://example.com/shop.git\n'
    files = {**MAKEFILE, ".git/config": config, "CONTRIBUTING.md": text}
    assert repo.outcomes(files) == {"watch": outcome}
