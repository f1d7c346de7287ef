import pytest

TREE = {
    "Makefile": "top:",
    "app/Makefile": "inner:",
    "app/extra.mk": "extra:",
    "other/Makefile": "theirs:",
    "native/Makefile.am": "",
    "notes/todo.txt": "",
}


@pytest.mark.parametrize(
    ("document", "command", "verdict"),
    [
        ("app/docs/a.md", "make inner", "exists"),
        ("app/docs/a.md", "make top", "exists"),
        ("app/docs/a.md", "make theirs", "missing"),
        ("app/docs/a.md", "make gone", "missing"),
        ("a.md", "make -C app inner", "exists"),
        ("a.md", "make -Capp top", "missing"),
        ("a.md", "make --directory=app -f extra.mk extra", "exists"),
        ("a.md", "make -f app/extra.mk top", "missing"),
        ("a.md", "cd app && make top", "missing"),
        ("a.md", "cd app\nmake inner", "exists"),
        ("a.md", "cd app\nmake top", "missing"),
        ("a.md", "cd app\n\nmake top", "unknown"),
        ("a.md", "cd app && true\nmake top", "unknown"),
        ("a.md", "cd app && make theirs", "missing"),
        ("a.md", "cd notes && make top", "missing"),
        ("a.md", "cd notes && cmake .. && make top", "unknown"),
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


def outcome(repo, files, target):
    """Give the verdict on a target, or "warning" for a `missing` that does not fail."""
    report = repo.check(files)
    (found,) = (citation for citation in report.citations if citation.target == target)
    return "warning" if found.verdict == "missing" and not report.exit_status else found.verdict


MONOREPO = {
    "package.json": '{"scripts": {"format": "true"}}',
    "apps/billing/package.json": '{"name": "@shop/pay", "scripts": {"seed": "x", "lint": "x"}}',
    "apps/admin/package.json": "{}",
}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("`npm run seed`", "missing"),
        ("In `apps/billing`, run `npm run seed`.", "unknown"),
        ("`npm run seed`\n\nRun it in [there](./apps/billing/package.json).", "unknown"),
        ("For @shop/pay: `npm run seed`", "unknown"),
        ("## Billing\n### Data\n`npm run seed`", "unknown"),
        ("Billing\n-------\n\nData:\n\n`npm run seed`", "unknown"),
        ("- Billing:\n  - `npm run seed`", "unknown"),
        ("For billing:\n\n```\nnpm run seed\n```", "unknown"),
        ("```\n# Billing\nnpm run seed\n```", "unknown"),
        ("## One\n```\ncd apps/billing\n```\n## Two\n`npm run seed`", "unknown"),
        ("---\nglobs: apps/billing/**\n---\n## Data\n`npm run seed`", "unknown"),
        ("## Billing\n## Data\n`npm run seed`", "missing"),
        ("- Billing: `pnpm -C apps/billing lint`\n- Data: `npm run seed`", "missing"),
        ("- `cd apps/billing && npm run lint`\n- `npm run seed`", "missing"),
        ("## A\n`apps/billing`\n## B\n`pnpm -F @shop/pay lint`, `npm run seed`", "missing"),
        ("## Layout\n`apps/billing`\n## Data\n`npm run seed`", "warning"),
        ("In `apps/admin`, run `npm run seed`.", "missing"),
    ],
)
def test_another_task_file_counts_only_if_the_document_points_to_it(repo, text, verdict):
    assert outcome(repo, {**MONOREPO, "AGENTS.md": text}, "seed") == verdict


@pytest.mark.parametrize(
    ("document", "verdict"),
    [("apps/README.md", "unknown"), ("apps/admin/README.md", "missing")],
)
def test_a_readme_speaks_for_the_packages_below_it_and_not_beside_it(repo, document, verdict):
    assert outcome(repo, {**MONOREPO, document: "# Billing\n`npm run seed`"}, "seed") == verdict


def test_a_guide_for_users_gets_a_warning_where_only_another_package_has_it(repo):
    assert outcome(repo, {**MONOREPO, "docs/use.md": "`npm run seed`"}, "seed") == "warning"


def test_a_guide_may_mean_a_project_made_from_a_template(repo):
    files = {"Makefile": "", "templates/app/Makefile": "deploy:", "docs/use.md": "`make deploy`"}
    assert repo.verdicts(files) == {"deploy": "unknown"}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("```\ngit clone git@example.com:me/shop.git && cd shop\nmake image\n```", "missing"),
        ("```\ngh repo clone me/shop\ncd shop\n```\nThen run `make image`.", "missing"),
        ("```\ngh repo clone me/shop\ncd shop\ncmake .\nmake image\n```", "unknown"),
        ("```\ngh repo clone you/lib\ncd lib\n```\nThen run `make image`.", "unknown"),
    ],
)
def test_a_clone_of_this_repository_needs_a_makefile(repo, text, verdict):
    assert repo.verdicts({"docs/install.md": text}) == {"image": verdict}


def test_a_configure_script_may_write_the_makefile_of_a_folder_below(repo):
    files = {"configure": "", "lib/a.c": "", "README.md": "`make -C lib check`"}
    assert repo.verdicts(files) == {"check": "unknown"}


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("npm run seed", "exists"),
        ("npm run format", "missing"),
        ("cd .. && cd - && npm run seed", "unknown"),
    ],
)
def test_a_workflow_step_runs_in_its_working_directory_alone(repo, script, verdict):
    workflow = f"jobs:\n a:\n  steps:\n  - working-directory: apps/billing\n    run: {script}\n"
    verdicts = repo.verdicts({**MONOREPO, ".github/workflows/ci.yml": workflow})
    assert verdicts == {script.split()[-1]: verdict}
