"""Releases, to a real Gitea. A folder stands in for the public index."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import pytest
from packaging.requirements import Requirement

from devstack import Assembly, Ready, process

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "docs" / "releasing.md").read_text()
DEVSTACK = tomllib.loads((ROOT / "packages/devstack/pyproject.toml").read_text())["project"]
TAG = f"devstack-v{DEVSTACK['version']}"
PROGRAMS = Path(sys.executable).parent
GITEA_CONFIG = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
DOMAIN = 127.0.0.1
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@dataclass
class Forge:
    url: str
    token: str

    @property
    def index(self):
        return f"{self.url}/api/packages/OWNER/pypi"


def run(*command, cwd=None, status=0, **variables):
    """Run with none of this machine's indexes."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PIP", "UV"))}
    env |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CACHE": "1", "UV": str(PROGRAMS / "uv")}
    env |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "UV_PYTHON": sys.executable, **variables}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def release(checkout, *arguments, **options):
    script = checkout / "scripts" / "release.py"
    return run(sys.executable, script, *arguments, UV_NO_BUILD_ISOLATION="1", **options)


@pytest.fixture(scope="module")
def forge(program, tmp_path_factory):
    """A Gitea to which devstack has been released."""
    folder = tmp_path_factory.mktemp("gitea")
    (folder / "app.ini").write_text(GITEA_CONFIG)
    gitea = [program("gitea"), "--work-path", folder, "--config", folder / "app.ini"]
    run(*gitea, "migrate")
    user = ["--username=OWNER", "--email=owner@forge.example", "--random-password"]
    scope = ["--access-token", "--access-token-scopes=write:package"]
    created = run(*gitea, "admin", "user", "create", *user, *scope)
    app = Assembly()
    app.add(process("gitea", [*gitea, "web", "--port", "{port}"], ready=Ready.http()))
    with app.assemble() as stack:
        forge = Forge(stack["gitea"].url, re.search(r"\b[0-9a-f]{40}\b", created)[0])
        release(ROOT, TAG, forge.index, UV_PUBLISH_TOKEN=forge.token)
        yield forge


@pytest.fixture
def public(tmp_path):
    """An index with empty wheels: devstack's dependencies, and a stranger's higher devstack."""
    for name in ["devstack", *(Requirement(each).name for each in DEVSTACK["dependencies"])]:
        (folder := tmp_path / "public" / name).mkdir(parents=True)
        file, info = f"{name}-99-py3-none-any.whl", f"{name}-99.dist-info"
        with zipfile.ZipFile(folder / file, "w") as wheel:
            wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 99")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{info}/RECORD", "")
        (folder / "index.html").write_text(f'<!DOCTYPE html><a href="{file}">{file}</a>')
    return (tmp_path / "public").as_uri()


@pytest.fixture
def shop(tmp_path, forge):
    """A project with the files that the manual shows."""
    (folder := tmp_path / "shop").mkdir()
    for text, name in re.findall(r"^```\w+\n(# (\S+)\n.*?)^```", MANUAL, re.M | re.S):
        current = text.replace("0.3.0", DEVSTACK["version"])
        (folder / name).write_text(current.replace("https://forge.example", forge.url))
    run(PROGRAMS / "uv", "venv", cwd=folder)
    return folder


def pip_install(shop, public, *arguments):
    pip = [sys.executable, "-m", "pip", "--python", ".venv", "install", "--no-cache-dir"]
    run(*pip, *arguments, cwd=shop, PIP_INDEX_URL=public)


def installed(shop):
    [info] = shop.glob(".venv/lib/*/site-packages/devstack-*.dist-info")
    return info.stem.removeprefix("devstack-")


def test_pip_gets_ours_even_when_it_upgrades(shop, public):
    for options in [], ["--upgrade"]:
        pip_install(shop, public, *options, "-r", "requirements.txt")
        assert installed(shop) == DEVSTACK["version"]


def test_uv_gets_ours_even_when_it_upgrades(shop, public):
    for options in [], ["--upgrade"]:
        run(PROGRAMS / "uv", "sync", *options, cwd=shop, UV_DEFAULT_INDEX=public)
        assert installed(shop) == DEVSTACK["version"]


def test_an_extra_index_gets_the_strangers(shop, public, forge):
    pip_install(shop, public, "--extra-index-url", f"{forge.index}/simple", "devstack")
    assert installed(shop) == "99"


def test_a_release_is_one_wheel_and_one_sdist(forge):
    with urlopen(f"{forge.index}/simple/devstack") as page:
        files = re.findall(r">\s*(devstack-\S+?)\s*</a>", page.read().decode())
    stem = f"devstack-{DEVSTACK['version']}"
    assert sorted(files) == [f"{stem}-py3-none-any.whl", f"{stem}.tar.gz"]


def test_a_second_release_of_a_version_is_refused(forge):
    assert "409" in release(ROOT, TAG, forge.index, UV_PUBLISH_TOKEN=forge.token, status=2)


def test_publishing_needs_a_token(forge):
    assert "set UV_PUBLISH_TOKEN" in release(ROOT, TAG, forge.index, status=2)


@pytest.mark.parametrize(
    "folder", [*ROOT.glob("packages/*"), ROOT / "skill-check"], ids=lambda p: p.name
)
def test_each_tools_present_version_could_be_released(folder):
    version = tomllib.loads((folder / "pyproject.toml").read_text())["project"]["version"]
    assert "agrees" in release(ROOT, f"{folder.name}-v{version}", "")


@pytest.mark.parametrize(
    ("tag", "changelog", "complaint"),
    [
        ("jukebox-v0.1.0", "", "is not NAME-vVERSION, for one of: dbfixtures, devstack"),
        ("v{version}", "", "is not NAME-vVERSION"),
        ("devstack-v98", "## 98\n\nNews.", "says 98, but devstack's pyproject.toml says"),
        (TAG, "## Unreleased\n\nNews.\n\n## {version}\n\nOld.", "begins with Unreleased"),
        (TAG, "## {version}1\n\nNews.", "CHANGELOG.md begins with"),
        (TAG, "# Changelog\n", "has no heading"),
        (TAG, "## {version}\n\n## 0.0.1\n\nOld.", "says nothing under"),
    ],
)
def test_a_disagreement_stops_the_release(checkout, tag, changelog, complaint):
    (checkout / "packages/devstack/CHANGELOG.md").write_text(changelog.format(**DEVSTACK))
    assert complaint in release(checkout, tag.format(**DEVSTACK), status=1)


def test_a_changelog_may_have_dates_brackets_and_windows_line_ends(checkout):
    text = f"\ufeff# Changelog\r\n\r\n## [{DEVSTACK['version']}] - 2026-01-31\r\n\r\nNews.\r\n"
    (checkout / "packages/devstack/CHANGELOG.md").write_bytes(text.encode())
    assert "agrees" in release(checkout, TAG)
