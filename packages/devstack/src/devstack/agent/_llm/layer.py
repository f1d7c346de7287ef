"""The layer "llm", which is absent unless the config has an ``[llm]`` table."""

import re
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from devstack import ConfigError, Layer
from devstack.agent._base.errors import AgentError
from devstack.agent._base.settings import AgentConfig, LlmConfig, from_environment
from devstack.agent._llm.chat import Completion, Request
from devstack.agent._llm.client import Llm
from devstack.agent._llm.reporting import Reporter
from devstack.agent._records.audit import Audit
from devstack.agent._records.events import EventBus
from devstack.agent._records.telemetry import Telemetry

if TYPE_CHECKING:
    from devstack.agent._llm.driver import HttpDriver


async def _open(
    config: AgentConfig,
    audit: Audit | None = None,
    events: EventBus | None = None,
    telemetry: Telemetry | None = None,
) -> AsyncIterator[Llm]:
    settings = config.llm
    assert settings is not None
    api_key = _api_key(settings)
    if api_key and audit is not None:
        audit.hide(api_key)
    driver: HttpDriver | None = None
    closed = False

    async def post(request: Request) -> Completion:
        nonlocal driver
        if closed:
            raise AgentError("llm_unavailable", "the llm layer is closed")
        if driver is None:
            # A stack that never asks the model pays for neither httpx2 nor certificates.
            from devstack.agent._llm.driver import HttpDriver

            driver = HttpDriver(settings.base_url, api_key, settings.timeout)
        return await driver(request)

    yield Llm(settings, post, None if events is None else Reporter(settings, events, telemetry))
    closed = True
    if driver is not None:
        await driver.aclose()


def _api_key(settings: LlmConfig) -> str | None:
    key = settings.api_key.get_secret_value().strip() if settings.api_key else ""
    if settings.api_key_env is not None:
        key = from_environment(settings.api_key_env, "llm.api_key_env").strip()
    # The HTTP client would refuse such a key later, in an error that quotes it.
    if not re.fullmatch(r"[ -~]*", key):
        raise ConfigError("the llm's API key has a character that is not printable ASCII")
    return key or None


llm = Layer("llm", _open, when="llm")
