"""The layer "llm", which is absent unless the config has an ``[llm]`` table."""

import re
from collections.abc import AsyncIterator

from devstack import ConfigError, Layer
from devstack.agent._base.llm_settings import LlmConfig
from devstack.agent._base.settings import AgentConfig, from_environment
from devstack.agent._llm.client import Llm
from devstack.agent._records.audit import Audit

__all__ = ["Llm", "llm"]


async def _open(config: AgentConfig, audit: Audit | None = None) -> AsyncIterator[Llm]:
    assert config.llm is not None
    api_key = _api_key(config.llm)
    if api_key and audit is not None:
        audit.hide(api_key)
    value = Llm(config.llm, api_key)
    yield value
    await value._close()


def _api_key(settings: LlmConfig) -> str | None:
    key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
    if settings.api_key_env is not None:
        key = from_environment(settings.api_key_env, "llm.api_key_env").strip()
    # The HTTP client would refuse such a key later, in an error that quotes it.
    if not re.fullmatch(r"[ -~]*", key):
        raise ConfigError("the llm's API key has a character that is not printable ASCII")
    return key or None


llm = Layer("llm", _open, when="llm")
