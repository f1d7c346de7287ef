"""The environment variables that lead the SDKs and their frameworks to the script."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping

from devstack._layers.claims import set_variable

DUMMY_KEY = "devstack-dummy-key"
PROVIDERS = ("api.openai.com", "api.anthropic.com")

URLS = {
    "OPENAI_BASE_URL": "/v1",
    "OPENAI_API_BASE": "/v1",
    "ANTHROPIC_BASE_URL": "",
    "ANTHROPIC_API_URL": "",
    "ANTHROPIC_API_BASE": "",
}
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_CLOUD_KEYS = (
    *("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    *("ANTHROPIC_AWS_API_KEY", "ANTHROPIC_FOUNDRY_API_KEY"),
)
"""Replaced only if they are set, because an app may choose its provider by them."""
_TOKENS = ("OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN")
SECRETS = (*_KEYS, *_CLOUD_KEYS, *_TOKENS)
_REMOVED = (
    *_TOKENS,
    *("OPENAI_CUSTOM_HEADERS", "OPENAI_PROXY", "OPENAI_WEBSOCKET_BASE_URL"),
    *("ANTHROPIC_CUSTOM_HEADERS", "ANTHROPIC_PROXY", "LANGSMITH_GATEWAY"),
)


def variables_for(url: str, *, add_keys: bool) -> dict[str, str | None]:
    """Without `add_keys`, a key that is not set stays so."""
    keys = [name for name in SECRETS if name in os.environ or (add_keys and name in _KEYS)]
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if direct != "*":  # A provider is listed so that no proxy takes a request past `Detour`.
        hosts = [*filter(None, direct.split(",")), "127.0.0.1", *PROVIDERS]
        direct = ",".join(dict.fromkeys(hosts))
    return {
        **{name: url + path for name, path in URLS.items()},
        **dict.fromkeys(keys, DUMMY_KEY),
        **dict.fromkeys(_REMOVED),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), direct),
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
        "LANGSMITH_TRACING_V2": "false",
    }


@contextlib.contextmanager
def setting(values: Mapping[str, str | None]) -> Iterator[Callable[[], None]]:
    """Set some variables. A value that the block itself sets is left, as it would be without us.

    The function that is yielded takes our values out again, in case somebody has put them back.
    """
    before = {name: os.environ.get(name) for name in values}

    def restore() -> None:
        for name, value in values.items():
            if os.environ.get(name) == value:
                set_variable(name, before[name])

    for name, value in values.items():
        set_variable(name, value)
    _have_langsmith_read_again()
    try:
        yield restore
    finally:
        restore()
        _have_langsmith_read_again()


def _have_langsmith_read_again() -> None:
    read = getattr(sys.modules.get("langsmith.utils"), "get_env_var", None)
    getattr(read, "cache_clear", lambda: None)()


@contextlib.contextmanager
def agents_not_tracing() -> Iterator[None]:
    """openai-agents reads its variable only once, so one that is in use has to be told."""
    find = getattr(sys.modules.get("agents.tracing"), "get_trace_provider", None)
    with contextlib.ExitStack() as undo:
        if find is not None:
            provider = find()
            if hasattr(provider, "is_disabled"):
                undo.callback(provider.set_disabled, provider.is_disabled())
            provider.set_disabled(True)
        yield
