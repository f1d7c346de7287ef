"""One request for a golden: which stored build will do, or else the label for a new one."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dbfixtures._engines.database import Database
from dbfixtures._engines.interface import Engine, Source
from dbfixtures._engines.storage import Label
from dbfixtures._errors import GoldenError
from dbfixtures._goldens import cache
from dbfixtures._goldens.recipe import Key, Recipe, digest_of
from dbfixtures._goldens.usage.facts import Present, Record
from dbfixtures._goldens.usage.memo import Memo
from dbfixtures._goldens.usage.watch.causes import alone, tell
from dbfixtures._run import clock, harness, runs

if TYPE_CHECKING:
    from dbfixtures._goldens.usage.recorder import Recorder

__tracebackhide__ = True

_building: list["BuildOrder"] = []
"""The orders whose builders are running."""


class BuildOrder:
    def __init__(
        self,
        recipe: Recipe,
        engine: Engine[Any],
        build: Callable[[Path | str], None],
        parent: "BuildOrder | None" = None,
        inspect: Callable[[Source[Database]], None] = lambda _: None,
    ) -> None:
        self.name = recipe.name
        self.key: Key = recipe.key(engine.version(), parent.key if parent else None)
        self.recipe = self.key.recipe
        self.parent = parent
        self.is_refused: Callable[[Label], bool] | None = None
        """Tells the stored builds that must not serve, although nothing has changed."""
        self.quiet = False
        self.is_always_watched = False
        """Whether the build is recorded even if the golden is not to be kept for later runs."""
        self.used = ""
        """What the chosen build used, packed, as far as that was recorded."""
        self.chosen: Label | None = None
        self.kept_key = recipe.preferred_key
        """A run keeps the build that it began with, though a file is edited meanwhile."""
        self._recipe = recipe
        self._engine = engine.name
        self._build = build
        self._inspect = inspect
        self.recorder: Recorder | None = None
        self.addresses: list[str] = []
        self._cause: str | None = None
        self._record = ""

    def in_cache(self, build: Callable[[Path], None]) -> contextlib.AbstractContextManager[Path]:
        return cache.stored(self, self.key, build)

    def pick(self, stored: Iterable[Label]) -> Label | None:
        run, recipe = runs.current().id, self._recipe
        labels = sorted(stored, key=lambda label: -label.used)
        ours = [label for label in labels if label.key.startswith(self.key.recipe)]
        # A forced rebuild happens once in a run, however many workers it has.
        usable = [each for each in ours if not harness.current().rebuild or each.run == run]
        causes = []
        for label in sorted(usable, key=lambda each: each.key != self.kept_key):
            if self.is_refused is not None and self.is_refused(label):
                continue
            if not label.record:
                if not self.is_always_watched and label.key == self._key_for(str(recipe.file)):
                    return self._choose(label)
            elif label.key == self.kept_key or not (cause := self.difference(label.record)):
                return self._choose(label)
            else:
                causes.append(cause)
        self._cause = causes[0] if causes else None
        # The user wonders what has changed since the last build of this very golden.
        latest = next((label for label in labels if label.family == recipe.family), None)
        if latest is not None and latest.record and latest not in ours and self.key.may_last:
            self._cause = self.difference(latest.record)
        return None

    def _tell(self, note: str) -> None:
        if not self.quiet:
            harness.current().tell(note)

    def _choose(self, label: Label) -> Label:
        self.chosen, self.kept_key = label, label.key
        self._recipe.chosen_key = label.key
        self.used = label.record or self.used
        return label

    def _present(self, salt: str = "") -> Present:
        project = self._recipe.project
        memo = Memo(cache.memo_file(project.root))
        return Present(project, memo, self._recipe.framework, salt or self.key.recipe)

    def difference(self, packed: str) -> str | None:
        if (record := Record.unpack(packed)) is None:
            return "another version of dbfixtures built it"
        if self.parent is not None and (cause := self.parent.difference(record.parent)):
            return cause
        if cause := self._recipe.difference(self.key, record.recipe):
            return cause
        present = self._present()
        cause = present.difference(record)
        present.memo.save()
        return cause

    def edit_since(self, packed: str) -> tuple[str | None, str]:
        """Say which of the project's files has changed since a record, and bring that up to date.

        Unlike `difference`, this passes over what rarely shapes a database and often changes: the
        variables, the installed packages, and where the project lies.
        """
        if (record := Record.unpack(packed)) is None:
            return None, packed
        cause, inherited = self.parent.edit_since(record.parent) if self.parent else (None, "")
        edited = self.key.parts | {part: record.recipe[part] for part in ("inputs", "source")}
        facts = {
            kind: {name: was for name, was in record.facts[kind].items() if name.startswith("./")}
            for kind in record.facts.keys() & {"file", "listing", "glob"}
        }
        # A listing's hash is salted with the key that the recipe had then.
        then, now = self._present(digest_of(record.recipe)), self._present()
        cause = cause or then.difference(replace(record, facts=facts))
        cause = cause or self._recipe.difference(self.key, edited)
        facts = {kind: {name: now.value(kind, name) for name in facts[kind]} for kind in facts}
        return cause, Record(self.key.parts, facts, inherited).pack()

    def _key_for(self, variant: str) -> str:
        return (self.key.recipe + hashlib.sha256(variant.encode()).hexdigest())[:32]

    def fill(self, address: Path | str) -> None:
        if self._cause is not None:
            self._tell(f"rebuilding golden {self.name!r}: {self._cause}")
        if self.key.may_last or self.is_always_watched:
            from dbfixtures._goldens.usage.recorder import Recorder

            self.recorder = Recorder(self._present(), self._recipe.files)
        self.addresses = []
        _building.append(self)
        try:
            for order in _building:
                order.addresses.append(str(address))
            with self._watched():
                self._build(address)
        finally:
            _building.remove(self)

    def check(self, draft: Source[Database]) -> None:
        with self._watched():
            self._inspect(draft)
        if edited := self.key.inputs.changes():
            raise GoldenError(
                f"the inputs of golden {self.name!r} changed while it was being built, so it "
                f"was discarded: {', '.join(edited)}"
            )
        self._record = "" if self.recorder is None else self._finish(self.recorder)

    def _watched(self) -> contextlib.AbstractContextManager[None]:
        return self.recorder.watching() if self.recorder else contextlib.nullcontext()

    def _finish(self, recorder: "Recorder") -> str:
        """Return the packed record, or nothing if the golden must not outlast the run."""
        recorder.finish(" ".join(self.addresses))
        self.used = Record(
            self.key.parts, recorder.facts, self.parent.used if self.parent else ""
        ).pack()
        if not self.key.may_last:
            return ""
        inherited = self.parent.chosen.record if self.parent and self.parent.chosen else ""
        if recorder.unsteady:
            obstacle = f"{recorder.unsteady[0]} was edited after it had been read"
        elif recorder.unwatched and not self.key.inputs.hashes:
            obstacle = (
                f"its builder {recorder.unwatched[0]}, which cannot be watched. To keep it, "
                "list the files that shape it in `inputs`"
            )
        elif self.parent is not None and not inherited:
            obstacle = f"so is golden {self.parent.name!r}, which it extends"
        else:
            return self.used
        self._tell(f"golden {self.name!r} is kept for this run only: {obstacle}")
        return ""

    def built(self) -> Label:
        recipe, run = self._recipe, runs.current().id
        # A build that was made only to be watched does not replace the one that the run is using.
        variant = self.used if self.is_always_watched else self._record
        key = self._key_for(variant or str(recipe.file))
        file, now = str(recipe.file), clock.now()
        return self._choose(
            Label(key, self.name, self._engine, file, recipe.family, run, now, self._record)
        )


def note_unwatched(activity: str) -> None:
    """Tell the running builds that they did something whose source no cache hit can check."""
    if _building:
        with alone():
            tell(("unwatched", activity, None), None)  # As an event, it also comes from a fork.
