"""Starts the watch in a Python child of a builder, which finds this file through PYTHONPATH.

The child need not have dbfixtures installed. One that is too old for the watch never reports, and
so counts as a program that could not be watched.
"""

import importlib.util
import os
import sys


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if sys.version_info >= (3, 10):
        name, file = "dbfixtures_watch", os.path.join(os.path.dirname(here), "__init__.py")
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        importlib.import_module(f"{name}.listening").join_parent()
    # The interpreter may have a sitecustomize of its own, which this one has hidden.
    ours = sys.modules.pop("sitecustomize")
    if importlib.util.find_spec("sitecustomize") is None:
        sys.modules["sitecustomize"] = ours
    else:
        importlib.import_module("sitecustomize")


_start()
