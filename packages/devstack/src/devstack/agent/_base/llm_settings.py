"""The ``[llm]`` table."""

from typing import Any, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator, model_validator

ProviderName: TypeAlias = Literal["generic", "openai", "anthropic", "deepseek", "mistral"]
OutputMode: TypeAlias = Literal["json_schema", "json_object", "prompt"]

_OWN_FIELDS = frozenset(
    {"model", "messages", "tools", "response_format", "stream", "stream_options", "n"}
    | {"max_tokens", "max_completion_tokens"}
)


class LlmConfig(BaseModel):
    """Where the model is, and how hard each tenant may use it. Times are in seconds."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        hide_input_in_errors=True,
        defer_build=True,
    )

    base_url: str
    model: str = Field(min_length=1)
    api_key: SecretStr | None = None
    api_key_env: str | None = Field(default=None, min_length=1)
    provider: ProviderName | None = None
    """Whose corrections apply. By default, the host of ``base_url`` decides."""

    max_tokens: int | None = Field(default=None, gt=0)
    parameters: dict[str, Any] = Field(default_factory=dict)
    """More fields for every request, such as ``temperature``."""
    structured_output: OutputMode | None = None
    """The first mode to try. By default, the best one that the provider has."""

    timeout: float = Field(default=120, gt=0)
    retries: int = Field(default=3, ge=0)
    backoff: float = Field(default=0.5, ge=0)
    max_wait: float = Field(default=30, ge=0)
    """The longest wait before a retry, or for a turn under the rate limit."""

    token_budget: int | None = Field(default=None, gt=0)
    budget_period: float | None = Field(default=None, gt=0)
    rate_limit: int | None = Field(default=None, gt=0)
    rate_period: float = Field(default=60, gt=0)

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_http_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.username is not None:
            raise ValueError("it must hold no credentials; use api_key or api_key_env")
        addressed = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        if not addressed or not url.isprintable() or " " in url:
            raise ValueError("it must be an http or https URL, such as https://api.openai.com/v1")
        return url

    @field_validator("parameters")
    @classmethod
    def _leaves_the_chain_its_fields(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        if taken := _OWN_FIELDS & parameters.keys():
            raise ValueError(f"{min(taken)} is set by the llm layer itself")
        return parameters

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.api_key is not None and self.api_key_env is not None:
            raise ValueError("set either api_key or api_key_env, not both")
        if self.budget_period is not None and self.token_budget is None:
            raise ValueError("budget_period needs a token_budget")
        return self
