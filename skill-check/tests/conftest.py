import os
import subprocess
import textwrap

import pytest

import skill_check
from skill_check._cli import main


class Repo:
    """A checkout with some files in it, which is also the working directory."""

    def __init__(self, root, capsys):
        self.root = root
        self._capsys = capsys
        (root / ".git").mkdir(parents=True)

    def write(self, files):
        for name, content in files.items():
            (file := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            file.write_bytes(textwrap.dedent(content).encode() if is_text else content)

    def check(self, files=None, **options):
        self.write(files or {})
        return skill_check.check(self.root, **options)

    def verdicts(self, files=None):
        """Those of the commands."""
        return {c.target: c.verdict for c in self.check(files, kinds=["command"]).citations}

    def outcomes(self, files=None):
        """Say for each citation whether it exists, fails or warns."""
        report = self.check(files)
        told = dict.fromkeys(report.warnings, "warns") | dict.fromkeys(report.findings, "fails")
        return {c.target: told.get(c, c.verdict) for c in report.citations}

    def git(self, *arguments):
        someone = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-C", self.root, *someone, *arguments]
        return subprocess.check_output(command, env=environment, text=True).strip()

    def commit(self, files=None):
        """Commit all that is there, and return the commit's name as a finding gives it."""
        self.write(files or {})
        if not (self.root / ".git/HEAD").exists():
            self.git("init", "--quiet", "--template=", "--initial-branch=main")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message=change")
        return self.git("rev-parse", "HEAD")[:9]

    def move(self, old, new):
        (self.root / new).parent.mkdir(parents=True, exist_ok=True)
        self.git("mv", old, new)

    def run(self, *arguments):
        """Return the exit status, and all that was printed."""
        status = main(arguments)
        return status, "".join(self._capsys.readouterr())


@pytest.fixture
def repo(tmp_path, monkeypatch, capsys):
    repo = Repo(tmp_path / "shop", capsys)
    monkeypatch.chdir(repo.root)
    return repo
