"""Tools as plain async functions, for a framework that reads a function's signature.

The framework is asked to leave any but the simplest argument as the model wrote it. The invoker
checks it, and a validator that ran twice might change it twice.
"""

import inspect
import keyword
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from inspect import Parameter
from typing import Annotated, Any, TypeAlias

from pydantic import PlainSerializer, WithJsonSchema, WrapValidator

from devstack.agent._planning.names import by_wire_name
from devstack.agent._tools.tool import Observation, Tool

Function: TypeAlias = Callable[..., Awaitable[Any]]
_CallTool: TypeAlias = Callable[[str, dict[str, Any]], Awaitable[Observation]]

_RESERVED = {*keyword.kwlist, "args", "kwargs", "callbacks", "run_manager", "model_config"}
"""By Python, LangChain or pydantic."""
_OTHER_SHAPES = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf")
_TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list[Any],
    "object": dict[str, Any],
}


def functions_of(tools: Iterable[Tool], call_tool: _CallTool) -> list[Function]:
    return [_function(name, tool, call_tool) for name, tool in by_wire_name(tools).items()]


def _function(name: str, tool: Tool, call_tool: _CallTool) -> Function:
    # A framework drops the arguments that no parameter names, so these go in one parameter.
    as_one = not tool.schema.get("properties") and any(map(tool.schema.get, _OTHER_SHAPES))
    if tool.signature is not None:
        parameters = _of_python(tool.signature)
    elif as_one:
        whole = _without_references(dict(tool.schema), tool.schema)
        whole = {key: value for key, value in whole.items() if key not in ("$defs", "$schema")}
        parameters = _of_schema({"properties": {"arguments": whole}, "required": ["arguments"]})
    else:
        parameters = _of_schema(tool.schema)
    signature = inspect.Signature(list(parameters.values()))

    async def function(*args: Any, **kwargs: Any) -> Any:
        given = signature.bind_partial(*args, **kwargs).arguments
        arguments = {
            key: given[parameter.name]
            for key, parameter in parameters.items()
            if parameter.name in given and given[parameter.name] is not parameter.default
        }
        seen = await call_tool(tool.name, arguments.get("arguments", {}) if as_one else arguments)
        # Most frameworks end their run on an exception, and the model is never told.
        return seen.result if seen.status == "ok" and seen.artifact is None else seen.text

    function.__name__ = function.__qualname__ = name
    function.__doc__ = tool.description or name  # LangChain refuses a tool that has none.
    function.__annotations__ = {p.name: p.annotation for p in parameters.values()}
    vars(function)["__signature__"] = signature
    return function


def _unchecked(annotation: Any) -> Any:
    # LangChain dumps what it has validated, and pydantic would warn that it is not of the type.
    return Annotated[annotation, WrapValidator(_as_it_is), PlainSerializer(lambda value: value)]


def _as_it_is(value: Any, validate: object) -> Any:
    return value


def _of_python(signature: inspect.Signature) -> dict[str, Parameter]:
    return {
        name: parameter
        if parameter.annotation in (str, int, float, bool)
        else parameter.replace(annotation=_unchecked(parameter.annotation))
        for name, parameter in signature.parameters.items()
    }


def _of_schema(schema: Mapping[str, Any]) -> dict[str, Parameter]:
    """Return a parameter for each property, by the property's name."""
    properties = schema.get("properties") or {}
    parameters: dict[str, Parameter] = {}
    taken = set(properties)
    for key, described in properties.items():
        name = key
        if not key.isidentifier() or key in _RESERVED or key.startswith("_"):
            name = re.sub(r"^(?=[0-9]|$)", "n", re.sub(r"(?a)\W", "_", key).lstrip("_"))
            while name in taken or name in _RESERVED:
                name += "_"
            taken.add(name)
        own = _without_references(described, schema) if isinstance(described, dict) else {}
        annotation = _annotation(own)
        default: Any = Parameter.empty
        if key not in schema.get("required", ()):
            default = own.get("default")
            annotation = annotation | None if default is None else annotation
        parameters[key] = Parameter(
            name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default
        )
    return parameters


def _annotation(schema: dict[str, Any]) -> Any:
    kind = _TYPES.get(str(schema.get("type")), Any)
    if schema.keys() <= {"type", "title", "default"} and kind in (str, int, float, bool):
        return kind
    return Annotated[_unchecked(kind), WithJsonSchema(schema)]


def _without_references(part: Any, root: Mapping[str, Any], inside: tuple[str, ...] = ()) -> Any:
    """Put each definition in the place of its $ref. One that holds itself allows anything there."""
    from referencing import Registry, Resource  # Slow to import.
    from referencing.exceptions import Unresolvable

    if isinstance(part, list):
        return [_without_references(item, root, inside) for item in part]
    if not isinstance(part, dict):
        return part
    copy = {key: _without_references(value, root, inside) for key, value in part.items()}
    if not isinstance(reference := part.get("$ref"), str):
        return copy
    del copy["$ref"]
    try:
        target = (
            Registry[Any]().resolver_with_root(Resource.opaque(root)).lookup(reference).contents
        )
    except Unresolvable:
        return copy
    if reference in inside or not isinstance(target, dict):
        return copy
    return _without_references(target, root, (*inside, reference)) | copy
