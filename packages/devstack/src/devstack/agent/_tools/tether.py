"""The parent of a stdio MCP server. Run as a script: ``_tether.py RUNTIME_PID COMMAND...``.

The SDK starts it as the leader of a new process group, and stops that group at close. But nothing
in a runtime can act after SIGKILL, and a server may ignore the end of its input. So this ends the
group once the runtime has gone, and what is left of it once the server has.
"""

import os
import signal
import subprocess
import sys
import threading
import time

_POLL = 0.05
_GRACE = 1.0


def _watch(runtime: int) -> None:
    while os.getppid() == runtime:
        time.sleep(_POLL)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(_GRACE)
    os.killpg(os.getpid(), signal.SIGKILL)


def _run(runtime: int, command: list[str]) -> None:
    # A handler, as the server would inherit SIG_IGN.
    signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    # Each side must see the pipes close when the other closes them.
    os.close(0)
    os.close(1)
    threading.Thread(target=_watch, args=[runtime], daemon=True).start()
    server.wait()
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    _run(int(sys.argv[1]), sys.argv[2:])
