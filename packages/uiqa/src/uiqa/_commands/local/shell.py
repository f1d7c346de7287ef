"""What a local command works with."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from uiqa._commands.local.named_run import NamedRun
from uiqa._protocol.grammar import Grammar

if TYPE_CHECKING:
    from uiqa._config import Config


class Shell(NamedTuple):
    run: NamedRun
    """The instance that `--name` stands for, which need not be running."""
    argv: list[str]
    json: bool
    grammar: Grammar

    def config(self, file: str | None) -> "Config":
        """Read the file that `--config` names, or else the project's."""
        from uiqa._config import load

        return load(Path(file).absolute() if file else None, self.run.project)
