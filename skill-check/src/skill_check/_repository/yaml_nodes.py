"""Reading YAML as nodes, which keep their lines. PyYAML is slow to import, so import this late."""

import yaml

from skill_check._repository import UnreadableError


def compose(path: str, text: str) -> yaml.Node | None:
    try:
        node: yaml.Node | None = yaml.compose(text, yaml.CBaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, what = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        raise UnreadableError(path, f"is not YAML: {what}", mark.line + 1 if mark else 1) from None
    return node
