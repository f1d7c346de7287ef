"""Python imports this as it starts, when this folder is on PYTHONPATH."""

import importlib.util
import os
import sys

sys.meta_path.insert(0, importlib.import_module("dbfixtures_redirect").Finder())
sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]  # noqa: PTH120
# The interpreter may have a sitecustomize of its own, which this one has hidden.
_ours = sys.modules.pop("sitecustomize")
if importlib.util.find_spec("sitecustomize") is None:
    sys.modules["sitecustomize"] = _ours
else:
    importlib.import_module("sitecustomize")
