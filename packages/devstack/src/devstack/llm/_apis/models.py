"""The list of models, which OpenAI and Anthropic serve at the same path."""

from devstack.llm._apis.base import Json


def model(name: str, is_anthropic: bool) -> Json:
    if not is_anthropic:
        return {"id": name, "object": "model", "created": 0, "owned_by": "devstack"}
    facts = {"created_at": "1970-01-01T00:00:00Z", "lifecycle": "active"}
    return {"id": name, "type": "model", "display_name": name, **facts}


def listing(names: list[str], is_anthropic: bool) -> Json:
    data = [model(name, is_anthropic) for name in names]
    if not is_anthropic:
        return {"object": "list", "data": data}
    first, last = (names[0], names[-1]) if names else (None, None)
    return {"data": data, "has_more": False, "first_id": first, "last_id": last}
