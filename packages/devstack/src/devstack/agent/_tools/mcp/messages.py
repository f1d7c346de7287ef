"""A call as it is sent, and its result as it is read."""

import base64
from collections.abc import Mapping
from typing import Any

import mcp
from jsonschema import Draft202012Validator, validators
from mcp import types
from referencing import Registry

from devstack.agent._base.errors import AgentError, summary
from devstack.agent._tools.results import Blocks
from devstack.agent._tools.tool import Attachment


def faults_in(value: Any, schema: Mapping[str, Any]) -> str:
    dialect = validators.validator_for(schema, Draft202012Validator)
    # With an empty registry, no $ref is fetched from the network.
    faults = dialect(schema, registry=Registry()).iter_errors(value)
    return "; ".join(f"{fault.json_path}: {fault.message:.500}" for fault in faults)


async def send(
    client: mcp.Client, name: str, arguments: dict[str, Any], meta: Any
) -> types.CallToolResult:
    """Only the first request's errors are passed on, as only they can mean that nothing ran."""
    state = None
    try:
        first = await client.session.call_tool(
            name, arguments, meta=meta, allow_input_required=True
        )
    except mcp.MCPError as error:
        if error.code != types.HEADER_MISMATCH:  # For this, the SDK lists the tool again.
            raise
    else:
        if isinstance(first, types.CallToolResult):
            return first
        if first.input_requests:
            raise AgentError("tool_error", "the tool asks for input, which the runtime cannot give")
        state = first.request_state
    try:
        return await client.call_tool(name, arguments, meta=meta, request_state=state)
    except Exception as error:
        raise AgentError("tool_error", summary(error)) from None


def value_of(result: types.CallToolResult, output_schema: Mapping[str, Any] | None) -> Blocks:
    parts = [_part(block) for block in result.content]
    if result.is_error:
        text = "\n".join(map(str, parts))
        raise AgentError("tool_error", text or "the MCP tool reported an error")
    structured = result.structured_content
    if output_schema is not None and (faults := faults_in(structured, output_schema)):
        raise AgentError("tool_error", f"it ran, but its result breaks its own schema: {faults}")
    if structured is None:
        return Blocks(parts)
    # Text blocks repeat the structured content, which may in turn repeat an image's base64.
    others = [pair for pair in zip(result.content, parts, strict=True) if pair[0].type != "text"]
    encoded = {data: part for block, part in others if (data := _base64_in(block))}
    return Blocks([part for _, part in others], _swapped(structured, encoded))


def _base64_in(block: types.ContentBlock) -> str | None:
    if isinstance(block, types.EmbeddedResource):
        return getattr(block.resource, "blob", None)
    return getattr(block, "data", None)


def _part(block: types.ContentBlock) -> str | Attachment:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        about = f": {block.description}" if block.description else ""
        return f"[Resource {block.name} at {block.uri}{about}]"
    holder = block.resource if isinstance(block, types.EmbeddedResource) else block
    if isinstance(holder, types.TextResourceContents):
        return f"[Resource {holder.uri}]\n{holder.text}"
    media_type = holder.mime_type or "application/octet-stream"
    try:
        return Attachment(media_type, base64.b64decode(f"{_base64_in(block)}=="))
    except ValueError:
        return f"[{media_type:.100}, which is not valid base64]"


def _swapped(value: Any, parts: Mapping[str, str | Attachment]) -> Any:

    if isinstance(value, dict):
        return {key: _swapped(item, parts) for key, item in value.items()}
    if isinstance(value, list):
        return [_swapped(item, parts) for item in value]
    return parts.get(value, value) if isinstance(value, str) else value
