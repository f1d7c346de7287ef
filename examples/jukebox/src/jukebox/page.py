"""The web page: static files, served as they were written."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import FileResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

STATIC = Path(__file__).with_name("static")


def create_page() -> Starlette:
    return Starlette(routes=[Route("/", _index), Mount("/static", StaticFiles(directory=STATIC))])


async def _index(_request: Request) -> FileResponse:
    return FileResponse(STATIC / "index.html")
