"""An app's golden, and the one clone of it that lasts for the run."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dbfixtures._app.migration import Migration
from dbfixtures._app.readers import refusing_reads
from dbfixtures._engines.database import Database
from dbfixtures._engines.table import kind
from dbfixtures._errors import GoldenError
from dbfixtures._goldens.declaration import Declaration
from dbfixtures._goldens.declare import DECORATORS
from dbfixtures._goldens.golden import Golden, declaration_of
from dbfixtures._goldens.recipe import Recipe, StrPath, listed
from dbfixtures._run import runs

__tracebackhide__ = True


def kind_of(engine: object) -> str:
    if isinstance(engine, Golden):
        return declaration_of(engine).engine
    if isinstance(engine, str) and engine in (*DECORATORS, "postgresql"):
        return kind(engine).name
    raise ValueError(
        f'for_app takes "postgres", "mysql", "sqlite" or a Golden, not {engine!r}'
        + '. For MariaDB, pass "mysql".' * (engine == "mariadb")
    )


def declare(
    engine: str | Golden[Any],
    conftest: Path,
    migration: Migration,
    cwd: StrPath | None,
    options: dict[str, Any],
) -> Declaration[Any]:
    variables, steps = migration.variables, migration.steps
    if isinstance(engine, Golden):
        if not steps and not options:
            return refusing_reads(declaration_of(engine), variables.of_the_address)
        if "extends" in options:
            raise TypeError("for_app starts from the Golden that it is given, so leave out extends")
        options = options | {"extends": engine}
    # The decorator checks the options. Its recipe will not do, since that starts from this file.
    declared = declaration_of(DECORATORS[kind_of(engine)](migration, **options))
    migration.starts_empty = declared.parent is None
    traits = {"env": variables.templates, "migrate": steps, "cwd": cwd}
    recipe = Recipe(
        conftest,
        migration,
        inputs=options.get("inputs", ()),
        ignore=[*listed(options.get("ignore", ())), *(f"${name}" for name in variables.templates)],
        packages=options.get("packages", ()),
        cache=options.get("cache", True),
        options=traits | {"validate": declared.validate, "superseded": declared.superseded},
        name=variables.identifying[0],
        uses_its_file=declared.validate is not None or any(map(callable, steps)),
    )
    parent = declared.parent and refusing_reads(declared.parent, variables.of_the_address)
    return dataclasses.replace(declared, recipe=recipe, parent=parent)


@contextlib.contextmanager
def lent(golden: Declaration[Any], migration: Migration) -> Iterator[Database]:
    """Give a clone until the block or the run ends.

    xdist's workers take the build that their controller took. They could not tell by its record,
    as they inherit whatever the app has added to the controller's environment.
    """
    run, recipe = runs.current(), golden.recipe
    note = run.shared_folder / f"app-{recipe.family}"
    with contextlib.suppress(FileNotFoundError):
        recipe.preferred_key = note.read_text()
    with contextlib.closing(contextlib.ExitStack()) as held:
        try:
            database = held.enter_context(golden.lend()).database
        except GoldenError as error:
            for line in migration.whereabouts() if migration.has_run else ():
                error.add_note(f"dbfixtures: {line}")
            raise
        run.at_end(held.close)
        note.write_text(recipe.chosen_key or "")
        yield database
