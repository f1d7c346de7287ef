"""The whole application, declared once. Production, the demo and every test open `app`."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

from fastapi import FastAPI
from sqlalchemy import URL, Engine
from starlette.applications import Starlette

from devstack import Assembly, AuthConfig, http_server, jwt_auth, resource, scratch_dir
from jukebox.api import create_api
from jukebox.covers import CoverConfig
from jukebox.database import open_database, ping
from jukebox.events import EventBus
from jukebox.page import create_page
from jukebox.worker import ScanWorker


@dataclass(frozen=True)
class Config:
    """The settings. The sample `jukebox.toml` explains each one."""

    home: Path | None = None
    music: Path | None = None
    database_url: str | None = None
    auth: AuthConfig = field(default_factory=AuthConfig)
    covers: CoverConfig = field(default_factory=CoverConfig)


app = Assembly(config=Config)

app.add(scratch_dir("home", path=lambda config: config.home))


@app.layer
def music(config: Config, home: Path) -> Path:
    if config.music:
        return config.music.expanduser()
    folder = home / "music"
    folder.mkdir(exist_ok=True)
    return folder


@app.layer
def database_url(config: Config, home: Path) -> str | URL:
    return config.database_url or URL.create("sqlite", database=str(home / "jukebox.db"))


app.add(resource("db", lambda database_url: open_database(database_url), health=ping))


@app.layer
def events() -> EventBus:
    return EventBus()


@app.layer
async def worker(
    config: Config, db: Engine, music: Path, events: EventBus
) -> AsyncIterator[ScanWorker]:
    scanner = ScanWorker(db, music, events, config.covers)
    asyncio.create_task(scanner.run())  # noqa: RUF006 - the stack keeps, watches and cancels it
    yield scanner


@app.layer
def api(db: Engine, worker: ScanWorker, events: EventBus) -> FastAPI:
    return create_api(db, worker, events)


@app.layer
def page() -> Starlette:
    return create_page()


app.add(jwt_auth(audience="jukebox"))

MOUNTS = {"/v1": api, "/": page}
PUBLIC = ["/", "/static/*"]
app.add(http_server(mount=MOUNTS, public=PUBLIC))
