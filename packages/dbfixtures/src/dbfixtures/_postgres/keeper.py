"""The parent of a private server. Run as a script, by `private.py`; it imports nothing of ours.

It runs the commands on its standard input, one to a line, and writes each one's exit status. When
the runner closes that pipe or dies, it stops what is running and removes the server's folder. It
watches the runner's pid as well, because a fork of the runner keeps the pipe open.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path


def main(runner: int, folder: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    child = None
    try:
        while os.getppid() == runner:
            if child is not None and child.poll() is not None:
                print(child.returncode, flush=True)
                child = None
            if select.select([0], [], [], 0.02)[0]:
                line = sys.stdin.readline()
                if not line or (order := json.loads(line)) == "leave":
                    break
                if order == "shut down":
                    if child is not None:
                        child.send_signal(signal.SIGINT)
                        child.wait()
                    continue
                with (folder / "log").open("ab") as log:
                    child = subprocess.Popen(
                        **order, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                    )
    finally:
        if child is not None:
            # The immediate shutdown, which unlike SIGKILL takes the backends and shared memory.
            child.send_signal(signal.SIGQUIT)
            child.send_signal(signal.SIGCONT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(10)
            child.kill()
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
