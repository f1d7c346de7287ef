"""Run a warden: ``start.py TOP_FOLDER MODULE PSUTIL_FOLDER ARGUMENTS...``.

The interpreter has no site-packages, and the tool's own `__init__.py` is not run. Both take time.
"""

import os
import sys

if __name__ == "__main__":
    _, folder, module, library, *arguments = sys.argv
    package = type(sys)(module.partition(".")[0])
    package.__path__ = [folder]
    sys.modules[package.__name__] = package
    sys.path.append(library)
    __import__(module)
    sys.modules[module].main(*arguments)
    os._exit(0)  # The owner may be waiting, and there is nothing to flush.
