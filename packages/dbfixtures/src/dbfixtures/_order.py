"""One request for a golden: which stored build will do, or else the label for a new one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from dbfixtures import _clock, _run
from dbfixtures._cache import Label
from dbfixtures._database import Database
from dbfixtures._engine import Source
from dbfixtures._recipe import Key, Recipe
from dbfixtures._session import session


@dataclass
class BuildOrder:
    recipe: Recipe
    key: Key
    engine: str
    parent: "BuildOrder | None"
    fill: Callable[[Path | str], None]
    check: Callable[[Source[Database]], None]

    @property
    def name(self) -> str:
        return self.recipe.name

    def pick(self, stored: Iterable[Label]) -> Label | None:
        # A forced rebuild happens once in a run, however many workers it has.
        run = _run.current().id
        ours = (label for label in stored if label.key.startswith(self.key.recipe))
        return next((label for label in ours if not session.rebuild or label.run == run), None)

    def built(self) -> Label:
        recipe, key = self.recipe, self.key.recipe.ljust(32, "0")
        run, record = _run.current().id, "inputs" if self.key.may_last else ""
        return Label(
            key, self.name, self.engine, str(recipe.file), recipe.family, run, _clock.now(), record
        )
