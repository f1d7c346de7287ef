"""a2wsgi on threads of ours. It documents no way to replace its pool."""

from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from a2wsgi import WSGIMiddleware


def as_asgi(
    app: Callable[..., Any], threads: ThreadPoolExecutor
) -> Callable[..., Coroutine[Any, Any, None]]:
    adapter = WSGIMiddleware(app)
    adapter.executor = threads
    return adapter
