"""bun, uv and cargo, which run installed programs by the same words as a project's own names."""

import json

import pytest


def outcome(repo, files, command):
    """Give the verdict, if there is one, or "warning" for a `missing` that does not fail."""
    report = repo.check({**files, "README.md": f"`{command}`"})
    found = [c.verdict for c in report.citations if c.runner == command.split()[0]]
    assert len(found) <= 1
    return "warning" if found == ["missing"] and not report.exit_status else next(iter(found), None)


BUN = {
    "package.json": json.dumps(
        {"scripts": {"dev": "x", "test": "x"}, "devDependencies": {"typescript": "5", "knip": "1"}}
    ),
    "setup.ts": "",
    "apps/web/package.json": json.dumps({"name": "@shop/web", "scripts": {"icons": "svgo"}}),
}


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("bun dev --filter gone", "exists"),
        ("bun --bun run test", "exists"),
        ("bun run build", "missing"),
        ("bun lint:css", "missing"),
        ("bun run icons", "missing"),
        ("bun run sitemap", "warning"),
        ("bun sitemap", "unknown"),
        ("bun build", None),
        ("bun test", None),
        ("bun run knip", None),
        ("bun run tsc", None),
        ("bun run setup", None),
        ("bun run --if-present lint", None),
        ("bun --filter @shop/web icons", "exists"),
        ("bun run -F ./apps/web dev", "missing"),
        ("bun run --workspaces icons", "exists"),
        ("bun run --cwd apps/web icons", "exists"),
        ("bun --cwd=apps/web dev", "missing"),
    ],
)
def test_a_command_is_read_as_bun_reads_it(repo, command, verdict):
    assert outcome(repo, BUN, command) == verdict


UV = {
    "pyproject.toml": """
        [project]
        name = "Shop_Keeper"
        dependencies = ["locust>=2", "graphene-tools[all]"]
        scripts = {shop-admin = "a:b", restock = "a:b"}
        gui-scripts = {till = "a:b"}
        [tool.uv.workspace]
        members = ["libs/*"]
        exclude = ["libs/draft"]
    """,
    "uv.lock": '[[package]]\nname = "tabulate"\n[[package]]\nname = "shop-keeper"',
    "libs/mail/pyproject.toml": '[project]\nname = "mail"\nscripts = {send-mail = "a:b"}',
    "libs/draft/pyproject.toml": "[unfinished",
    "native/pyproject.toml": '[project]\nname = "native"\ndynamic = ["scripts"]',
}


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("uv run shop-admin --help", "exists"),
        ("uv -q run --group dev -p 3.12 till", "exists"),
        ("uv run send-mail", "exists"),
        ("uv run --package mail send-mail", "exists"),
        ("uv run --package mail restock", "missing"),
        ("uv run --package other restock", "unknown"),
        ("uv run --directory libs/mail send-mail", "exists"),
        ("uv run --project native native-cli", "unknown"),
        ("uv run shop-keeper", "missing"),
        ("uv run shop-keeper-sync", "missing"),
        ("uv run restok", "missing"),
        ("uv run frobnicate", "warning"),
        ("uv run graphene-lint", "unknown"),
        ("uv run --with httpie http", "unknown"),
        ("uv run locust", None),
        ("uv run tabulate", None),
        ("uv run mypy", None),
        ("uv run python3.12", None),
        ("uv run --no-project restok", None),
        ("uv tool run restok", None),
    ],
)
def test_a_name_after_uv_run_fails_only_if_it_looks_like_the_projects(repo, command, verdict):
    assert outcome(repo, UV, command) == verdict


CARGO = {
    "Cargo.toml": "[workspace]",
    ".cargo/config.toml": '[alias]\nregen = "run -p gen"\nrelease = ["build", "--release"]',
    "core/Cargo.toml": '[package]\nname = "cargo-shop"',
    "core/.cargo/config": 'alias.quick = "test --lib"',
}


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("cargo +nightly --locked regen --all", "exists"),
        ("cargo release", "exists"),
        ("cargo -C core quick", "exists"),
        ("cargo -C core regen", "exists"),
        ("cargo xtask dist", "missing"),
        ("cargo regn", "missing"),
        ("cargo lint-all", "missing"),
        ("cargo frobnicate", "warning"),
        ("cargo install cargo-lint && cargo lint", "unknown"),
        ("cargo clippy", None),
        ("cargo nextest run", None),
        ("cargo shop", None),
        ("cargo 1.80", None),
    ],
)
def test_a_cargo_command_fails_only_if_it_looks_like_an_alias(repo, command, verdict):
    assert outcome(repo, CARGO, command) == verdict


@pytest.mark.parametrize(("name", "verdict"), [("xtask", "missing"), ("frobnicate", "unknown")])
def test_a_crate_without_aliases_still_needs_one_for_xtask(repo, name, verdict):
    assert outcome(repo, {"Cargo.toml": ""}, f"cargo {name}") == verdict


def test_without_a_project_they_cite_nothing(repo):
    assert repo.verdicts({"AGENTS.md": "`uv run restock`, `cargo regen`"}) == {}


@pytest.mark.parametrize(
    ("file", "text", "command"),
    [
        ("pyproject.toml", "project.scripts = 1", "uv run restock"),
        (".cargo/config.toml", "[alias", "cargo regen"),
    ],
)
def test_malformed_configuration_gets_one_message(repo, file, text, command):
    report = repo.check({file: text, "README.md": f"`{command}`, `{command}`"})
    assert [problem.path for problem in report.problems] == [file]


def test_a_template_need_not_parse(repo):
    files = {"{{name}}/pyproject.toml": "{% if a %}", "{{name}}/README.md": "`uv run restock`"}
    assert repo.check(files).exit_status == 0
