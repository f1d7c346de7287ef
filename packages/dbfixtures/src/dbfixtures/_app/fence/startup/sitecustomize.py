"""Puts up the fence in an app's Python child, which finds this file through PYTHONPATH."""

import importlib.util
import os
import sys
import types


def _start() -> None:
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    if sys.version_info >= (3, 9):
        # Under another name, as the child may have another version of dbfixtures, or none.
        package = sys.modules["dbfixtures_app"] = types.ModuleType("dbfixtures_app")
        package.__path__ = [os.path.dirname(os.path.dirname(os.path.dirname(here)))]
        importlib.import_module("dbfixtures_app._app.fence.guard").join_parent()


_start()
# The interpreter may have a sitecustomize of its own, which this one has hidden.
_ours = sys.modules.pop("sitecustomize")
if importlib.util.find_spec("sitecustomize") is None:
    sys.modules["sitecustomize"] = _ours
else:
    importlib.import_module("sitecustomize")
