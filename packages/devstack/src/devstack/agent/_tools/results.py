"""What a tool returned, made fit for events and for a model."""

from dataclasses import dataclass, replace
from typing import Any

from devstack import Identity
from devstack.agent._base.errors import AgentError
from devstack.agent._base.json import as_text, plain
from devstack.agent._records.audit import without
from devstack.agent._records.stores.interface import Artifacts
from devstack.agent._tools.tool import Attachment, Observation

_PREVIEW = 2000


@dataclass(frozen=True)
class Blocks:
    """An MCP tool's result. With no structured content, its parts are the result, as one text."""

    parts: list[str | Attachment]
    structured: Any = None


@dataclass(frozen=True)
class Results:
    _artifacts: Artifacts | None
    _max_bytes: int

    def fill(
        self, blank: Observation, run: Identity, value: Any, token: str | None
    ) -> tuple[Observation, dict[str, Any]]:
        """Return the observation of a value, and what the event says of it."""
        kept: dict[Attachment, Attachment] = {}

        def detached(value: Any) -> Any:
            if isinstance(value, Attachment):
                if value not in kept:
                    artifact = self._artifacts.put(run, value.content) if self._artifacts else None
                    kept[value] = replace(value, artifact=artifact)
                return str(kept[value])
            if isinstance(value, dict):
                return {key: detached(item) for key, item in value.items()}
            return [detached(item) for item in value] if isinstance(value, list | tuple) else value

        remarks = ""
        if isinstance(value, Blocks):
            text = "\n".join(detached(value.parts))
            value, remarks = (text, "") if value.structured is None else (value.structured, text)
        try:
            result, remarks = without(token, [plain(detached(value)), remarks])
        except (ValueError, RecursionError) as error:
            raise AgentError("tool_error", f"its result has no JSON form: {error}") from None
        seen = replace(blank, result=result, remarks=remarks, attachments=tuple(kept.values()))
        listed = [
            {"media_type": each.media_type, "size": len(each.content), "artifact": each.artifact}
            for each in seen.attachments
        ]
        told: dict[str, Any] = {"attachments": listed} if listed else {}
        content = seen.text.encode(errors="replace")
        if self._artifacts is None or len(content) <= self._max_bytes:
            return seen, {"result": result, **told}
        artifact = self._artifacts.put(run, content)
        preview = as_text(result)[: min(_PREVIEW, self._max_bytes)]
        cut = replace(seen, result=preview, remarks="", artifact=artifact)
        return cut, {"artifact": artifact, "size": len(content), **told}
