"""Start descendants that are each hard to stop in their own way, and print everyone's pid."""

import os
import signal


def stay(role):
    os.write(1, f"{role} {os.getpid()}\n".encode())
    while True:
        signal.pause()


if os.fork() == 0:
    stay("child")
if os.fork() == 0:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    stay("stubborn")
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        stay("daemon")
    os._exit(0)
stay("program")
