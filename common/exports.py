"""Loading a package's public names on first use.

pytest imports each tool in every run, for its plugin, and a command imports it at every start. So a
tool's `__init__.py` imports its names only under `TYPE_CHECKING`. Its `__getattr__` calls `load`,
which reads those same lines to learn where each name is.
"""

import ast
import functools
from typing import Any


def load(package: dict[str, Any], name: str) -> object:
    """Return a public name of the package that has these globals.

    It is not kept there, because pytester drops the modules that a run has imported.
    """
    if name not in package["__all__"]:
        raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
    module = _homes(package["__spec__"].loader, package["__file__"])[name]
    return getattr(__import__(module, fromlist=[name]), name)


@functools.cache
def _homes(loader: Any, file: str) -> dict[str, str]:
    nodes = ast.walk(ast.parse(loader.get_data(file)))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    return {alias.name: str(line.module) for line in imports for alias in line.names}
