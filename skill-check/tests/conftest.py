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
        return {citation.target: citation.verdict for citation in self.check(files).citations}

    def run(self, *arguments):
        """Return the exit status, and all that was printed."""
        status = main(arguments)
        return status, "".join(self._capsys.readouterr())


@pytest.fixture
def repo(tmp_path, monkeypatch, capsys):
    repo = Repo(tmp_path / "shop", capsys)
    monkeypatch.chdir(repo.root)
    return repo
