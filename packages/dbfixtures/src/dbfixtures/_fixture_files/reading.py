"""From a document to the plain data that pydantic validates.

The document is walked beside pydantic's core schema for the type, in which aliases, generics and
forward references are already resolved. The walk only chooses how each scalar is read. Where the
document does not fit, it carries on, and pydantic finds the fault.
"""

import itertools
from collections.abc import Iterable
from typing import Any

from pydantic_core import SchemaValidator, ValidationError, core_schema

from dbfixtures._fixture_files import scalars
from dbfixtures._fixture_files.document import LineError, Mapping, Node, Scalar, Sequence
from dbfixtures._fixture_files.scalars import Schema

_ANY: Schema = {"type": "any"}
_INNER = ("schema", "lax_schema", "json_schema", "arguments_schema")


class Reader:
    def __init__(self, schema: Schema) -> None:
        self._definitions = {each["ref"]: each for each in schema.get("definitions", [])}
        self._validators: dict[int, SchemaValidator] = {}
        # Without this, a recursive union would take time exponential in the document's depth.
        self._chosen: dict[tuple[Node, int], Schema] = {}

    def read(self, node: Node, schema: Schema) -> object:
        while True:
            kind = schema["type"]
            if kind == "nullable" and isinstance(node, Scalar) and scalars.untyped(node) is None:
                return None
            if kind == "definition-ref":
                schema = self._definitions[schema["schema_ref"]]
            elif kind in ("union", "tagged-union"):
                if (node, id(schema)) not in self._chosen:
                    self._chosen[node, id(schema)] = self._choose(node, _members(schema))
                schema = self._chosen[node, id(schema)]
            elif kind == "chain":
                schema = schema["steps"][0]
            elif kind != "json" and (inner := _inner(schema)):
                schema = inner
            else:
                break
        match node:
            case Scalar():
                return scalars.typed(node, schema)
            case Sequence():
                pairs = zip(node.items, _items(schema, len(node.items)), strict=False)
                return [self.read(item, expected) for item, expected in pairs]
            case Mapping():
                return self._mapping(node, schema)

    def _mapping(self, node: Mapping, schema: Schema) -> dict[object, object]:
        fields = _fields(schema)
        data: dict[object, object] = {}
        lines: dict[object, int] = {}
        for text, (key, value) in node.entries.items():
            name = text if fields else self.read(key, schema.get("keys_schema", _ANY))
            if name is None:
                name = text
            if name in lines:
                raise LineError(key.line, f"duplicate key {name!r}, first on line {lines[name]}")
            lines[name] = key.line
            data[name] = self.read(value, fields.get(text) or schema.get("values_schema", _ANY))
        return data

    def _choose(self, node: Node, members: list[Schema]) -> Schema:
        """Pick the member that fits best, and among equals the one that YAML itself suggests."""
        readings = [self._attempt(node, member) for member in members]
        if readings.count(readings[0]) == len(readings):
            return members[0]
        suggested = self._attempt(node, _ANY)
        ranks = [
            (self._faults(node, member), reading != suggested)
            for member, reading in zip(members, readings, strict=True)
        ]
        return members[ranks.index(min(ranks))]

    def _attempt(self, node: Node, schema: Schema) -> object:
        try:
            return self.read(node, schema)
        except LineError as error:
            return error

    def _faults(self, node: Node, schema: Any) -> int:
        if id(schema) not in self._validators:
            others = [each for each in self._definitions.values() if each is not schema]
            whole = core_schema.definitions_schema(schema, others)
            self._validators[id(schema)] = SchemaValidator(whole)
        try:
            data = self.read(node, schema)
            self._validators[id(schema)].validate_python(data, strict=False, extra="forbid")
        except ValidationError as error:
            return error.error_count()
        except LineError:
            return 1
        except (AttributeError, LookupError, TypeError):
            # A user's validator may rely on sibling fields, which it has only in the real run.
            pass
        return 0


def _inner(schema: Schema) -> Schema | None:
    return next((schema[key] for key in _INNER if isinstance(schema.get(key), dict)), None)


def _members(union: Schema) -> list[Schema]:
    choices = union["choices"]
    if isinstance(choices, dict):
        return list(choices.values())
    return [choice[0] if isinstance(choice, tuple) else choice for choice in choices]


def _declared(schema: Schema) -> list[tuple[str, Schema]]:
    """Return the fields of a model, dataclass, TypedDict or named tuple."""
    fields = schema.get("fields") or schema.get("arguments_schema") or []
    return list(fields.items()) if isinstance(fields, dict) else [(f["name"], f) for f in fields]


def _fields(schema: Schema) -> dict[str, Schema]:
    """Return each field's schema, under every key that may stand for the field."""
    declared = _declared(schema)
    fields = {name: field["schema"] for name, field in declared}
    for _, field in declared:
        alias = field.get("validation_alias") or field.get("alias") or []
        if isinstance(alias, str):
            alias = [alias]
        for path in alias if alias and isinstance(alias[0], list) else [alias]:
            if len(path) == 1:
                fields[path[0]] = field["schema"]
    return fields


def _items(schema: Schema, count: int) -> Iterable[Schema]:
    items = schema.get("items_schema") or [field["schema"] for _, field in _declared(schema)]
    if isinstance(items, dict):
        return itertools.repeat(items)
    if (at := schema.get("variadic_item_index")) is not None:
        items = [*items[:at], *[items[at]] * (count - len(items) + 1), *items[at + 1 :]]
    return itertools.chain(items, itertools.repeat(_ANY))
