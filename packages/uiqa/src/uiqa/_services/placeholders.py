"""`{port}`, `{home}` and the like, in commands and other settings."""

import re
import shlex
from collections.abc import Mapping

from uiqa._errors import UiqaError

# Other braces, as in JSON or in a shell's `${NAME}`, are plain text.
_NAME = r"(?:\w[\w.-]*\.)?[^\W\d][\w-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|(?<!\$)\{{({_NAME})\}}")
_OPERATORS = {"&&", "||", "|", ";", "&", ">", ">>", "<", "2>&1"}


def fill(key: str, text: str, values: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return escaped
        if name not in values:
            known = ", ".join(f"{{{each}}}" for each in values)
            raise UiqaError(
                f"{key}: unknown placeholder {{{name}}}. There are {known}. "
                f"For the text itself, write {{{{{name}}}}}"
            )
        return values[name]

    return _PLACEHOLDER.sub(value, text)


def fill_command(key: str, command: str | list[str], values: Mapping[str, str]) -> list[str]:
    """Split first, so that a value with spaces or quotes stays one argument. No shell runs."""
    words = command
    if isinstance(words, str):
        try:
            words = shlex.split(words)
        except ValueError as error:
            raise UiqaError(f"{key}: {str(error).lower()}") from None
        if operators := _OPERATORS.intersection(words, str(command).split()):  # Unless quoted.
            raise UiqaError(
                f'{key}: {min(operators)} needs a shell. Write ["sh", "-c", "..."] for one'
            )
    if not words:
        raise UiqaError(f"{key} is empty")
    return [fill(key, word, values) for word in words]
