"""What the benchmarks share."""

import contextlib
import functools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

from dbfixtures._engines.postgres.programs import server_programs

now = time.perf_counter
missed = []


def report(title, figures, met=None):
    print(f"{title:<34}{figures}", flush=True)
    if met is False:
        missed.append(title)


def medians(rounds, *sides):
    def timed(side):
        began = now()
        side()
        return now() - began

    runs = [[timed(side) for side in sides] for _ in range(rounds + 1)][1:]
    return [statistics.median(times) * 1000 for times in zip(*runs, strict=True)]


@contextlib.contextmanager
def peer_server():
    """As pytest-postgresql starts one, which it cannot do as root: all defaults but fsync."""
    programs, user = server_programs(), "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run = functools.partial(subprocess.check_output, user=user, cwd=folder)
        run([programs / "initdb", "-D", "data", "-U", "postgres", "--auth=trust", "--no-sync"])
        options = f"-F -c listen_addresses= -k {folder}"
        run([programs / "pg_ctl", "start", "-D", "data", "-l", "log", "-o", options])
        try:
            yield folder
        finally:
            run([programs / "pg_ctl", "stop", "-D", "data", "-m", "immediate"])


def finish():
    sys.exit(f"\nMissed: {'; '.join(title.strip() for title in missed)}" if missed else 0)
