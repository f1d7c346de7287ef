import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
DOCS = ROOT / "docs" / "dbfixtures"


@pytest.mark.parametrize(
    "page",
    [ROOT / "packages/dbfixtures/README.md"]
    + [DOCS / f"{name}.md" for name in ("goldens", "upgrades", "leaks", "hermetic")],
    ids=lambda page: page.name,
)
def test_the_examples_run(run_examples, postgres, page):
    run_examples(page)


def test_the_alembic_recipe_works_on_a_new_project(run_examples, postgres, project):
    subprocess.run([sys.executable, "-m", "alembic", "init", "migrations"], check=True)
    project.write(
        "migrations/versions/first.py",
        "from alembic import op\nrevision, down_revision = 'first', None\n"
        "def upgrade(): op.execute('CREATE TABLE orders (id serial PRIMARY KEY, item text)')",
    )
    run_examples(DOCS / "alembic.md")


SETTINGS = """
import os, psycopg
INSTALLED_APPS.append("shop")
url = os.environ.get("DATABASE_URL", "")
if ENGINE == "sqlite":
    DATABASES["default"]["NAME"] = url.removeprefix("sqlite:///")
else:
    parts = psycopg.conninfo.conninfo_to_dict(url)
    name = parts.pop("dbname", "production")
    engine = "django.db.backends.postgresql"
    DATABASES["default"] = {"ENGINE": engine, "NAME": name, "OPTIONS": parts}
"""
MODELS = "from django.db import models\nclass Country(models.Model): code = models.TextField()"
DATA_MIGRATION = """
from django.db import migrations
class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [migrations.RunSQL("INSERT INTO shop_country (code) VALUES ('NO')")]
"""


@pytest.mark.parametrize("engine", ["postgres", "sqlite"])
def test_the_django_recipe_works_on_a_new_project(run_examples, postgres, project, engine):
    django = [sys.executable, "-m", "django"]
    subprocess.run([*django, "startproject", "mysite", "."], check=True)
    subprocess.run([*django, "startapp", "shop"], check=True)
    project.write("shop/models.py", MODELS)
    settings = project.folder / "mysite" / "settings.py"
    original = settings.read_text()
    settings.write_text(original + "INSTALLED_APPS.append('shop')")
    subprocess.run([sys.executable, "manage.py", "makemigrations"], check=True)
    settings.write_text(f"{original}\nENGINE = {engine!r}{SETTINGS}")
    project.write("shop/migrations/0002_countries.py", DATA_MIGRATION)
    project.write("pytest.ini", "[pytest]\nDJANGO_SETTINGS_MODULE = mysite.settings")

    page = (DOCS / "django.md").read_text()
    if engine == "sqlite":  # The changes that the page's last paragraph asks for.
        page = page.replace("postgres_golden", "sqlite_golden")
        page = page.replace('"DATABASE_URL": url', '"DATABASE_URL": f"sqlite:///{url}"')
        first, last = page.index("NAME=site_db.name"), page.index("site_db.password")
        page = page[:first] + "NAME=site_db.path" + page[last + len("site_db.password") :]
    project.write("page.md", page)
    run_examples(project.folder / "page.md")
