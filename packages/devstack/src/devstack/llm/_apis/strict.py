"""The JSON Schemas that OpenAI refuses under ``strict: true``.

Each rule is in OpenAI's guide to Structured Outputs, or in an error that its API is known to give.
Whatever is in doubt passes, since a wrong refusal would fail the test of a program that works.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias
from urllib.parse import unquote

from devstack.llm._apis.base import Json

_Path: TypeAlias = tuple[str, ...]

_FORBIDDEN = (
    *("allOf", "oneOf", "not", "if", "then", "else"),
    *("dependentRequired", "dependentSchemas", "propertyNames", "uniqueItems"),
)
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_TYPING_KEYWORDS = {"type", "$ref", "anyOf", "enum", "const"}
_DEFINITIONS = ("$defs", "definitions")
_REFERENCE = re.compile(r"#(?:/(\$defs|definitions)/([^/]+))?")

_MOST_LEVELS = 10
_MOST_PROPERTIES = 5000
_MOST_ENUM_VALUES = 1000
_MOST_CHARACTERS = 120_000
_LARGE_ENUM, _MOST_CHARACTERS_IN_A_LARGE_ENUM = 250, 15_000


def problem_with(schema: Json) -> str | None:
    if schema.get("type") != "object" or "anyOf" in schema:
        return "schema must have type 'object' and not have 'anyOf' at the top level."
    nodes = list(_walk(schema))
    for path, level, node in nodes:
        if problem := next(_problems_of(node, level, schema), None):
            return f"In context={path}, {problem}."
    return _problem_with_size([node for _, _, node in nodes])


def _walk(schema: Json) -> Iterator[tuple[_Path, int, Json]]:
    """Yield each subschema, with the number of objects around it. References are not followed."""
    waiting: list[tuple[_Path, int, Any]] = [((), 0, schema)]
    while waiting:
        path, level, node = waiting.pop()
        if not isinstance(node, dict):
            continue
        yield path, level, node
        waiting.append(((*path, "items"), level, node.get("items")))
        for index, option in enumerate(_get(node, "anyOf", list)):
            waiting.append(((*path, "anyOf", str(index)), level, option))
        for key in ("properties", *_DEFINITIONS):
            inner = level + 1 if key == "properties" else 0
            waiting += [((*path, key, n), inner, each) for n, each in _get(node, key, dict).items()]


def _problems_of(node: Json, level: int, root: Json) -> Iterator[str]:
    yield from (f"'{keyword}' is not permitted" for keyword in _FORBIDDEN if keyword in node)
    if not node.keys() & _TYPING_KEYWORDS:
        yield "schema must have a 'type' key"
    if "$ref" in node:
        if others := sorted(node.keys() - {"$ref", *_DEFINITIONS}):
            yield f"$ref cannot have keywords {{{', '.join(map(repr, others))}}}"
        if not (found := _REFERENCE.fullmatch(str(node["$ref"]))):
            yield "reference can only point to definitions defined at the top level of the schema"
        elif found[1] and _unescaped(found[2]) not in _get(root, found[1], dict):
            yield f"reference to component {node['$ref']!r} which was not found in the schema"
    types = _get(node, "type", list) or [node.get("type")]
    yield from (f"{kind!r} is not a valid type" for kind in types if kind not in (None, *_TYPES))
    if "string" in types and node.get("format", "date") not in _FORMATS:
        yield f"{node['format']!r} is not a valid format"
    if "array" in types and "items" not in node:
        yield "array schema missing items"
    if "object" in types:
        yield from _problems_of_object(node, level)


def _unescaped(name: str) -> str:
    return unquote(name).replace("~1", "/").replace("~0", "~")  # RFC 6901


def _problems_of_object(node: Json, level: int) -> Iterator[str]:
    if node.get("additionalProperties") is not False:
        yield "'additionalProperties' is required to be supplied and to be false"
    names = _get(node, "properties", dict)
    required = dict.fromkeys(map(str, _get(node, "required", list)))
    rule = "'required' is required to be supplied and to be an array including every key in"
    yield from (f"{rule} properties. Missing {n!r}" for n in names if n not in required)
    extra = (name for name in required if name not in names)
    yield from (f"{rule} properties. Extra required key {name!r} supplied" for name in extra)
    if names and level >= _MOST_LEVELS:
        yield f"objects are nested more than {_MOST_LEVELS} levels deep"


def _problem_with_size(nodes: list[Json]) -> str | None:
    properties = [name for node in nodes for name in _get(node, "properties", dict)]
    definitions = [name for node in nodes for key in _DEFINITIONS for name in _get(node, key, dict)]
    enums = [_get(node, "enum", list) for node in nodes]
    values = [value for enum in enums for value in enum]
    texts = [*properties, *definitions, *values, *(node.get("const") for node in nodes)]
    large = max((_length(enum) for enum in enums if len(enum) > _LARGE_ENUM), default=0)
    for count, most, what in (
        (len(properties), _MOST_PROPERTIES, "properties"),
        (len(values), _MOST_ENUM_VALUES, "enum values"),
        (_length(texts), _MOST_CHARACTERS, "characters in its names and values"),
        (large, _MOST_CHARACTERS_IN_A_LARGE_ENUM, f"characters in an enum of over {_LARGE_ENUM}"),
    ):
        if count > most:
            return f"the schema has {count} {what}, and the limit is {most}."
    return None


def _length(values: list[Any]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))


def _get(node: Json, keyword: str, kind: type) -> Any:
    value = node.get(keyword)
    return value if isinstance(value, kind) else kind()
