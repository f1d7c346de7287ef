"""Loading a TOML file into the declared config type."""

import os
import tomllib
import typing
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pydantic

from devstack._model.errors import ConfigError, suggest


def load(path: str | os.PathLike[str], config_type: type | None) -> Any:
    """Read a file as `config_type` or, with no type, as tables whose keys are attributes."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: not UTF-8, which TOML requires; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    return _as_attributes(table) if config_type is None else validate(table, config_type, path)


def _as_attributes(value: Any) -> Any:
    if isinstance(value, dict):
        return SimpleNamespace(**{key: _as_attributes(item) for key, item in value.items()})
    return [_as_attributes(item) for item in value] if isinstance(value, list) else value


def validate(table: dict[str, Any], config_type: type, path: object) -> Any:
    open_ended = getattr(config_type, "model_config", {}).get("extra") == "allow"
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(config_type)
        return adapter.validate_python(table, extra=None if open_ended else "forbid")
    except pydantic.PydanticUserError as error:
        raise ConfigError(
            f"{path}: a file cannot be loaded into {config_type.__name__}. Use a dataclass or a "
            f"pydantic model whose fields TOML can express. {error.message}"
        ) from None
    except pydantic.ValidationError as error:
        # The values stay out of the message, as they may be secrets.
        problems = [
            f"{path}: {_dotted(problem['loc'])}: "
            + _explain(problem["type"], problem["msg"], problem["loc"], config_type)
            for problem in error.errors()
        ]
        raise ConfigError("\n".join(problems)) from None


def _explain(kind: str, message: str, key: Sequence[str | int], config_type: type) -> str:
    if kind == "missing":
        return "this key is required."
    if kind in ("extra_forbidden", "unexpected_keyword_argument"):
        return "unknown key." + suggest(str(key[-1]), _fields_at(config_type, key[:-1]))
    if kind in ("tuple_type", "list_type"):
        return "it must be a list, in [brackets]."
    return f"{message.removeprefix('Value error, ')}."


def _dotted(key: Sequence[str | int]) -> str:
    text = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)
    return text.removeprefix(".") or "(the whole file)"


def _fields_at(annotation: Any, key: Sequence[str | int]) -> list[str]:
    """Name the fields of the table at `key`, looking through unions, lists and dicts."""
    if arguments := typing.get_args(annotation):
        container = typing.get_origin(annotation) in (list, tuple, dict)
        return [name for a in arguments for name in _fields_at(a, key[1:] if container else key)]
    fields = typing.get_type_hints(annotation) if isinstance(annotation, type) else {}
    if not key:
        return list(fields)
    return _fields_at(fields.get(str(key[0])), key[1:])
