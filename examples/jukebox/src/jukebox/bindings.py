"""Writes the page's API client from the OpenAPI schema: `python -m jukebox.bindings [FILE]`.

It knows the part of OpenAPI that jukebox uses, and stops at what it cannot express.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any
from unittest.mock import Mock

from jukebox.api import create_api
from jukebox.page import STATIC

Schema = dict[str, Any]

_HEADER = "// Generated from the OpenAPI schema by `python -m jukebox.bindings`. Do not edit."
_TRANSPORT = """\
/**
 * @typedef {object} Transport
 * @property {(method: string, path: string, body?: object) => Promise<any>} request
 * @property {(path: string) => EventSource} stream
 */"""
_SCALARS = {"integer": "number"} | {name: name for name in ("boolean", "null", "number", "string")}


class UnsupportedError(Exception):
    """The schema says something that the client could not."""


def render(openapi: Schema) -> str:
    schemas = sorted(openapi.get("components", {}).get("schemas", {}).items())
    # Jukebox's events, and nothing else, have a constant `type`.
    tags = [schema.get("properties", {}).get("type", {}).get("const") for _, schema in schemas]
    methods = "\n\n".join(
        _method(verb.upper(), path, operation)
        for path, operations in openapi["paths"].items()
        for verb, operation in operations.items()
    )
    parts = [
        _HEADER,
        *(_typedef(name, schema) for name, schema in schemas),
        _TRANSPORT,
        f"export const EVENT_TYPES = {json.dumps([tag for tag in tags if tag])};",
        "/** @param {Transport} transport */\n"
        f"export const createClient = (transport) => ({{\n{methods}\n}});",
    ]
    return "\n\n".join(parts) + "\n"


def _typedef(name: str, schema: Schema) -> str:
    kind = "object" if "properties" in schema else _type(schema)
    lines = [_prose(schema), f"@typedef {{{kind}}} {_identifier(name)}"]
    for field, value in schema.get("properties", {}).items():
        lines.append(_tag("property", field, value, field in schema.get("required", ())))
    return _comment(lines)


def _method(verb: str, path: str, operation: Schema) -> str:
    """Its arguments are the path's parameters, then the body, then the query as one object."""
    given: dict[str, Schema] = {"path": {}, "query": {}}
    for parameter in operation.get("parameters", ()):
        if parameter["in"] not in given:
            raise UnsupportedError(f"{verb} {path} has a parameter in its {parameter['in']}")
        given[parameter["in"]][parameter["name"]] = parameter

    lines, arguments, address = [_prose(operation)], [], []
    for index, part in enumerate(re.split(r"\{(.*?)\}", path)):
        if index % 2:
            arguments.append(name := _camel(part))
            lines.append(_tag("param", name, given["path"][part]["schema"], True))
            address.append(f"encodeURIComponent({name})")
        elif part:
            address.append(json.dumps(part))
    if body := operation.get("requestBody"):
        if "application/json" not in body["content"]:
            raise UnsupportedError(f"{verb} {path} has a body that is not JSON")
        arguments.append("body")
        schema = body["content"]["application/json"]["schema"]
        lines.append(_tag("param", "body", schema, body.get("required")))
    if query := given["query"]:
        arguments.append("query")
        address.append('"?" + new URLSearchParams(query)')
        required = any(each.get("required") for each in query.values())
        lines.append(_tag("param", "query", {"type": "object"}, required))
        for name, each in query.items():
            lines.append(_tag("param", f"query.{name}", each["schema"], each.get("required")))

    success = next(each for code, each in operation["responses"].items() if code.startswith("2"))
    content, url = success.get("content", {}), " + ".join(address)
    if "text/event-stream" in content:
        lines.append("@returns {EventSource}")
        call = f"transport.stream({url})"
    else:
        result = content.get("application/json", {}).get("schema", {"type": "null"})
        lines.append(f"@returns {{Promise<{_type(result)}>}}")
        call = f'transport.request("{verb}", {url}{", body" if body else ""})'
    head = f"{_camel(operation['operationId'])}: ({', '.join(arguments)}) =>"
    return "  " + f"{_comment(lines)}\n{head}\n  {call},".replace("\n", "\n  ")


def _type(schema: Schema) -> str:
    match schema:
        case {"$ref": reference}:
            return _identifier(reference.rpartition("/")[2])
        case {"const": value}:
            return json.dumps(value)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": options} | {"oneOf": options}:
            return " | ".join(dict.fromkeys(map(_type, options)))
        case {"type": "array", "prefixItems": items}:
            return f"[{', '.join(map(_type, items))}]"
        case {"type": "array"}:
            return f"Array<{_type(schema.get('items', {}))}>"
        case {"type": "object", "additionalProperties": dict(values)}:
            return f"Record<string, {_type(values)}>"
        case {"type": "object", "properties": _} | {"allOf": _}:
            raise UnsupportedError(f"a type that has no name of its own: {json.dumps(schema)}")
        case {"type": "object"}:
            return "object"
        case {"type": str(name)}:
            return _SCALARS[name]
    return "unknown"


def _tag(tag: str, name: str, schema: Schema, required: bool | None) -> str:
    name = name if re.fullmatch(r"[\w.$-]+", name) else json.dumps(name)
    return (
        f"@{tag} {{{_type(schema)}}} {name if required else f'[{name}]'} {_prose(schema)}".strip()
    )


def _prose(schema: Schema) -> str:
    """On one line, and with no `@` that JSDoc would take for a tag."""
    return " ".join(schema.get("description", "").split()).replace("@", "\\@")


def _comment(lines: list[str]) -> str:
    """No text can end the comment early, and so become code."""
    inside = "".join(f" * {line}\n" for line in lines if line).replace("*/", "*\\/")
    return f"/**\n{inside} */"


def _identifier(name: str) -> str:
    return re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)


def _camel(name: str) -> str:
    return re.sub(r"(?<=[^_])_([a-z])", lambda match: match[1].upper(), _identifier(name))


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the page's API client.")
    parser.add_argument("file", nargs="?", type=Path, default=STATIC / "client.js")
    file = parser.parse_args().file
    try:
        client = render(create_api(Mock(), Mock(), Mock()).openapi())  # No handler runs.
    except UnsupportedError as error:
        parser.exit(2, f"cannot generate the client: {error}\n")
    file.write_text(client, encoding="utf-8")


if __name__ == "__main__":
    main()
