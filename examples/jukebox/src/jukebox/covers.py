"""Asks a web service for an album's cover, through a proxy if one is configured."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import httpx2
from socksio import SOCKSError

LARGEST_IMAGE = 5 << 20
# Not SVG, whose scripts would run as our own.
MEDIA_TYPES = ("image/jpeg", "image/png", "image/webp")


@dataclass(frozen=True)
class CoverConfig:
    """The sample `jukebox.toml` explains each setting."""

    url: str | None = None
    proxy: str | None = None
    timeout: float = 5

    def __post_init__(self) -> None:
        if self.proxy is not None:
            httpx2.Proxy(self.proxy)  # So that a mistake shows at the start, and not in a scan.


class CoverError(Exception):
    """The service cannot be used for now. The text is fit to show to any user."""


def fetch_cover(config: CoverConfig, artist: str, album: str) -> tuple[str, bytes] | None:
    """Return the media type and the image, or None if the service has none that we can use."""
    try:
        return asyncio.run(_fetch(config, artist, album))
    except TimeoutError:
        raise CoverError(f"No answer in {config.timeout:g} s") from None
    except httpx2.HTTPStatusError as error:
        raise CoverError(f"The service answered {error.response.status_code}") from error
    except (httpx2.HTTPError, SOCKSError) as error:
        raise CoverError("The service cannot be reached") from error


async def _fetch(config: CoverConfig, artist: str, album: str) -> tuple[str, bytes] | None:
    url = httpx2.URL(config.url or "").copy_merge_params({"artist": artist, "album": album})

    async def trace(event: str, info: dict[str, Any]) -> None:
        # httpx leaves the connection open if the SOCKS handshake fails or is cancelled.
        if event.endswith("connect_tcp.complete"):
            connections.push_async_callback(info["return_value"].aclose)

    async with (
        AsyncExitStack() as connections,
        httpx2.AsyncClient(proxy=config.proxy, timeout=None, trust_env=False) as client,
        # httpx's own timeouts are for each read, and a SOCKS handshake has none.
        asyncio.timeout(config.timeout),
        client.stream("GET", url, follow_redirects=True, extensions={"trace": trace}) as response,
    ):
        if response.status_code == httpx2.codes.NOT_FOUND:
            return None
        media_type = response.raise_for_status().headers.get("content-type", "").partition(";")[0]
        image = b""
        async for piece in response.aiter_bytes():
            if len(image := image + piece) > LARGEST_IMAGE:
                return None
    return (media_type, image) if media_type in MEDIA_TYPES else None
