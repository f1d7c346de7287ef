"""Restoring a Wagtail site's PostgreSQL database, beside a pg_dump pair on an equal server."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import entry_points
from pathlib import Path

from measuring import missed, report

from uiqa._api.app import App
from uiqa._config import load
from uiqa._instance.instance import running

ROUNDS = 10
SETTINGS = """
import dj_database_url

DATABASES = {"default": dj_database_url.config()}
WAGTAIL_GRAVATAR_PROVIDER_URL = None
WAGTAIL_ENABLE_UPDATE_CHECK = False
"""
SITE = """
browser.loopback_only = true
state.between_tests = "restore"
app.command = "python manage.py runserver --noreload 127.0.0.1:{port}"
app.path = "/admin/"
app.needs = ["user"]
services.migrate = { command = "python manage.py migrate", ready.exit = true }
services.user.command = "python manage.py createsuperuser --no-input --username editor --email ''"
services.user.env.DJANGO_SUPERUSER_PASSWORD = "c0rrect-horse"
services.user.ready.exit = true
services.user.needs = ["migrate"]
"""
DECLARED = 'databases.main.engine = "postgres"'
PAIR = """
state.save = "pg_dump --format=custom --file={state}/dump $URL"
state.restore = "pg_restore --clean --single-transaction --dbname=$URL {state}/dump"
"""


def publish(app):
    """Sign in and publish a page, which writes to seven tables."""
    page = app.page
    page.goto(f"{app.url}/admin/login/?next=/admin/pages/3/edit/")
    page.fill("#id_username", "editor")
    page.fill("#id_password", "c0rrect-horse")
    page.get_by_role("button", name="Sign in").click()
    page.fill("#id_title", "Bakery")
    page.get_by_role("button", name="More actions").click()
    page.get_by_role("button", name="Publish").click()
    page.get_by_text("has been published").wait_for()
    page.wait_for_load_state()


def timed(instance, work):
    publish(app := App(instance))
    if work == "reset":  # As pytest does, before it resets.
        instance.view.leave()
    began = time.perf_counter()
    instance.beginning.reset() if work == "reset" else app.state.restore("new")
    seconds = time.perf_counter() - began
    assert "Bakery" not in app.page.request.get(app.url).text()
    return seconds


with contextlib.ExitStack() as stack:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["wagtail", "start", "mysite", folder], check=True, capture_output=True)
    (folder / "mysite/settings/local.py").write_text(SETTINGS)
    serve = entry_points(group="uiqa.databases")["postgres"].load()
    os.environ["DATABASE_URL"] = url = stack.enter_context(serve("main")).address["url"]
    instances = []
    for name, settings in {"ours.toml": DECLARED, "pair.toml": PAIR.replace("$URL", url)}.items():
        (folder / name).write_text(SITE + settings)
        instances.append(stack.enter_context(running(load(name, folder), for_tests=True)))
        instances[-1].view.open()
        instances[-1].states.save("new")
    for work, name, target in [
        ("reset", "restore Wagtail's database", 5),
        ("state", "restore it, the browser's storage and the page", None),
    ]:
        rounds = [[timed(each, work) for each in instances] for _ in range(ROUNDS + 1)]
        ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
        report(name, ours, "a pg_dump pair", theirs, at_least=target)
sys.exit(bool(missed))
