"""What OpenAI's APIs share: the error body, and the rules for tools and formats."""

from typing import Annotated, Literal

from pydantic import Field

from devstack.llm._apis.base import Json, RefusalError, Shape
from devstack.llm._apis.strict import problem_with
from devstack.llm._replies import Content
from devstack.llm._requests import View

Name = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]{1,64}$")]
FormatType = Literal["text", "json_object", "json_schema"]


class Function(Shape):
    name: Name
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None

    def check(self, at: str) -> None:
        if not self.parameters:
            return
        problem = problem_with(self.parameters) if self.strict else None
        if self.parameters.get("type", "object") != "object":
            problem = "schema must be a JSON Schema of 'type: \"object\"'."
        if problem is not None:
            message = f"Invalid schema for function '{self.name}': {problem}"
            raise RefusalError(
                message, code="invalid_function_parameters", param=f"{at}.parameters"
            )


class NamedSchema(Shape):
    name: Name
    body: Json | None = Field(default=None, alias="schema")
    strict: bool | None = None

    def check(self, param: str, code: str | None = None) -> None:
        if self.strict and (problem := problem_with(self.body or {})):
            message = f"Invalid schema for response_format '{self.name}': {problem}"
            raise RefusalError(message, code=code, param=param)


def require_the_word_json(view: View, field: str) -> None:
    if not any("json" in turn.text.lower() for turn in view.turns):
        message = f"'{field}' must contain the word 'json' to use the format json_object."
        raise RefusalError(message, param=field)


def error_body(reply: Content) -> Json:
    kind = "server_error" if reply.status >= 500 else "invalid_request_error"
    code = reply.code
    if reply.status == 429:
        code = code or "rate_limit_exceeded"
        kind = code if code == "insufficient_quota" else "requests"
    return {"error": {"message": reply.text, "type": kind, "param": reply.param, "code": code}}
