import pytest

SETUP = """\
    # Set-up & `run`

    ## Linux
    ## Linux
    ## 🚀 Fast
    ## Mac {#apple}
    ## GET /users/{id}

    <a name="old-name"></a>

    ```
    # In a block
    import x from "y"
    ```
    """
FILES = {"docs/setup.md": SETUP, "docs/my notes.md": "", "src/app.py": ""}


@pytest.mark.parametrize(
    ("link", "outcome"),
    [
        *[
            (link, "exists")
            for link in (
                *(
                    "[a](setup.md)",
                    "[a](<my notes.md>)",
                    "[a](my%20notes.md?raw=1)",
                    "[a](../src/)",
                ),
                *("[a](/src/app.py#L3)", "[a](#here)", "[a](setup.md#set-up--run)"),
                *("[a](setup.md#linux-1)", "[a](setup.md#-fast)", "[a](setup.md#apple)"),
                *("[a](setup.md#old-name)", "[a](setup.md#Linux)", "[a](../src/app.py:12)"),
            )
        ],
        *[
            (link, "fails")
            for link in (
                *("[a](deploy.md)", "![a](img/logo.png)", "[a](/src/gone.py)", "[a](src/app.py)"),
                *("[a][b]\n\n[b]: deploy.md", '<p><img src="logo.png"></p>', "[a](Setup.md)"),
                *("[a](#there)", "[a](setup.md#linux-2)", "[a](setup.md#in-a-block)"),
            )
        ],
        ("[a](setup.md#get-usersid)", "exists"),
        *[(f"[a]({name}.md)", "fails") for name in ("mysql", "specification", "your-first-pr")],
        ("[a](setup.md#fast)", "warns"),
        *[
            (link, None)
            for link in (
                *("[a](https://example.com/x.md)", "[a](mailto:a@example.com)", "[a](url)"),
                *("[a](../../issues)", "[a]({{ site }}/x.md)", "[a](/pricing)", "`[a](deploy.md)`"),
                *('<!-- <img src="logo.png"> -->', '```\n<img src="logo.png">\n```'),
                "[a](path/to/page.md)",
            )
        ],
    ],
)
def test_a_link_must_lead_to_a_file_and_a_heading(repo, link, outcome):
    outcomes = repo.outcomes({**FILES, "docs/guide.md": f"# Here\n\n{link}\n"})
    assert list(outcomes.values()) == [outcome] * bool(outcome)


@pytest.mark.parametrize(
    ("link", "outcome"),
    [
        ("../setup.md#set-up-run", "exists"),
        ("../setup.html", "exists"),
        ("setup.md", "exists"),  # The default language's page stands in.
        ("deploy.md", "fails"),
        ("../setup.md#windows", "warns"),
        ("../api.md#shop.Cart", "exists"),
        ("/reference/cart", None),
        ("../generated.html", None),
    ],
)
def test_a_sites_page_may_link_to_what_its_generator_makes(repo, link, outcome):
    files = {"mkdocs.yml": "", "docs/api.md": "::: shop.Cart", "docs/ja/guide.md": f"[a]({link})"}
    assert list(repo.outcomes({**FILES, **files}).values()) == [outcome] * bool(outcome)


@pytest.mark.parametrize(
    ("text", "outcomes"),
    [
        ("@docs/setup.md", {"docs/setup.md": "exists"}),
        ("See @docs/style.md.", {"docs/style.md": "fails"}),
        ("@AGENTS.md", {"AGENTS.md": "fails"}),
        ("[a](src/app.py) [b](mdc:src/web.py)", {"src/app.py": "exists", "src/web.py": "fails"}),
        ("Ask @someone about @scope/package, or a@example.md. `@docs/a.md` @~/b.md", {}),
    ],
)
def test_an_agents_manual_imports_and_links_from_the_root(repo, text, outcomes):
    assert repo.outcomes({**FILES, ".cursor/rules/style.mdc": text}) == outcomes


def test_mdbook_makes_an_index_of_a_readme(repo):
    files = {
        "book/book.toml": "",
        "book/src/README.md": "[a](x/index.html)",
        "book/src/x/README.md": "",
    }
    assert repo.outcomes(files) == {"x/index.html": "exists"}


@pytest.mark.parametrize(
    ("name", "count", "outcome"),
    [("docs/copy.md", 4, "fails"), ("docs/copy.md", 5, "warns"), ("i18n/de/a.md", 1, "warns")],
)
def test_a_copy_of_a_page_from_elsewhere_only_warns(repo, name, count, outcome):
    text = " ".join(f"[a](page-{n}.md)" for n in range(count))
    assert list(repo.outcomes({name: text}).values()) == [outcome] * count


def test_only_an_agents_manual_has_imports(repo):
    assert repo.outcomes({**FILES, "README.md": "@docs/style.md"}) == {}


def test_a_link_may_start_from_any_name_of_a_linked_document(repo):
    repo.write({**FILES, "docs/about.md": "[a](docs/setup.md) [b](setup.md)"})
    (repo.root / "README.md").symlink_to("docs/about.md")
    assert set(repo.outcomes().values()) == {"exists"}


def test_rest_has_links_too(repo):
    text = "`a <docs/setup.md>`_, `b <docs/deploy.md>`__, `c <label_>`_\n\n.. include:: NEWS.rst"
    outcomes = repo.outcomes({**FILES, "README.rst": text})
    assert outcomes == {"docs/setup.md": "exists", "docs/deploy.md": "fails", "NEWS.rst": "fails"}
