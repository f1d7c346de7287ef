"""Loading a package's public names on first use.

pytest imports each tool in every run, for its plugin, and a command imports it at every start. So a
tool's `__init__.py` imports its names only under `TYPE_CHECKING`. Its `__getattr__` calls `load`,
which reads those same lines to learn where each name is.
"""

import ast
from typing import Any


def load(package: dict[str, Any], name: str) -> object:
    """Return a public name of the package that has these globals, and keep it there."""
    if name in package["__all__"]:
        source = package["__spec__"].loader.get_data(package["__file__"])
        for line in ast.walk(ast.parse(source)):
            if isinstance(line, ast.ImportFrom) and name in [alias.name for alias in line.names]:
                module = __import__(str(line.module), fromlist=[name])
                return package.setdefault(name, getattr(module, name))
    raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
