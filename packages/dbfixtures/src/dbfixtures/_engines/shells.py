"""Handing the terminal to a database's own shell."""

import signal
import subprocess


def interact(command: list[str], env: dict[str, str]) -> int:
    previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C cancels the shell's query.
    try:
        return min(1, abs(subprocess.run(command, env=env).returncode))
    finally:
        signal.signal(signal.SIGINT, previous)
