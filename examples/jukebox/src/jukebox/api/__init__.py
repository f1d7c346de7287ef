"""The HTTP API. It trusts whatever serves it to have checked the caller's token."""

from fastapi import FastAPI
from sqlalchemy import Engine

from jukebox.api import playlists, scans, tracks
from jukebox.events import EventBus
from jukebox.worker import ScanWorker


def create_api(db: Engine, worker: ScanWorker, events: EventBus) -> FastAPI:
    api = FastAPI(
        title="Jukebox",
        version="1",
        generate_unique_id_function=lambda route: route.name,
        # Both viewers load their scripts from a CDN. The schema itself is at /openapi.json.
        docs_url=None,
        redoc_url=None,
    )
    api.state.db = db
    api.state.worker = worker
    api.state.events = events
    for router in (tracks.router, playlists.router, scans.router):
        api.include_router(router)
    return api
