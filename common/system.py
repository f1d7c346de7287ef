"""The one place that decides between the portable way and Linux's extras.

The portable way uses process groups, psutil and /dev/fd, and is what macOS gets. On Linux the tools
add what only it has, such as /proc and subreapers. Code that needs one of those asks `LINUX`.
Setting TEST_TOOLS_PORTABLE=1 turns the extras off, so that the portable way can be tested on Linux.
"""

import os
import sys

LINUX = sys.platform == "linux" and not os.environ.get("TEST_TOOLS_PORTABLE")
