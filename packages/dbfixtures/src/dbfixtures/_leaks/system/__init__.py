"""What the leak check asks the operating system: `portable` is the base, and `linux` knows more.

A mark is a number that a process passes on to all its descendants. `kinds.processes` says why.
"""

import sys

from dbfixtures._common.system import LINUX
from dbfixtures._leaks.system.portable import Portable

system = Portable()
if sys.platform == "linux" and LINUX:
    from dbfixtures._leaks.system.linux import Linux

    system = Linux()
