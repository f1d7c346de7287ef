"""Guessing from the last run which PostgreSQL goldens this one will want. It needs no settings."""

import contextlib
from pathlib import Path

from dbfixtures._errors import DatabaseError
from dbfixtures._goldens import cache


def start_servers(project: Path) -> None:
    """Start the servers of the project in this folder, so that they are ready when Django is."""
    labels = [
        label
        for label in cache.labels()
        if label.name.startswith("django-") and Path(label.file).is_relative_to(project)
    ]
    if not labels:
        return
    latest = max(labels, key=lambda label: label.used)
    for label in labels:
        if label.run == latest.run and label.engine == "postgres":
            with contextlib.suppress(DatabaseError, OSError):  # The usual start will report it.
                from dbfixtures._engines.postgres import address
                from dbfixtures._engines.postgres.private import early

                if address.configured_url() is None:
                    early.start(cache.folder_of(label))
