"""A small disk, mounted in a namespace where the tests run as an ordinary user."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.timeout(300)
MEGABYTE = 1 << 20


@pytest.fixture
def leave_free(machine, program):
    """Move the machine to the small disk, and give a function that fills it."""
    namespace = ["--map-user=1000", "--map-group=1000", "--keep-caps", "--mount"]
    script = 'mount -t tmpfs -o size=600m none "$0" && echo mounted && exec cat'
    command = [program("unshare"), *namespace, "sh", "-c", script, machine.root]
    with subprocess.Popen(
        command, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        if not holder.stdout.readline():
            pytest.skip("this kernel gives no user namespace to mount a disk in")
        enter = [f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        machine.prefix = [program("nsenter"), *enter, "env", f"--chdir={machine.project}"]
        machine.reachable = lambda path: Path(f"/proc/{holder.pid}/root{path}")
        machine.temp = machine.root / "temp"  # PostgreSQL passes over an odd name, for /tmp.
        machine.env["TMPDIR"] = str(machine.temp)
        machine.install()
        disk = machine.reachable(machine.root)

        def leave_free(size):
            with (disk / "filler").open("wb") as filler, contextlib.suppress(OSError):
                os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free - size)

        yield leave_free


def test_a_full_disk_is_named_in_a_short_report_and_spoils_no_later_run(machine, leave_free):
    # Too little for the app and initdb; then enough for a server, but not for its copy.
    for megabytes in 1, 60:
        leave_free(megabytes * MEGABYTE)
        run = machine.pytest("-pno:randomly", "-k", "first or 1-postgres")
        assert machine.status(run) == 1, run.said()
        assert "No space left on device" in run.said()
        assert "(no output)" not in run.said() or "The disk is full" in run.said()
        assert len(run.said()) < 50_000
        machine.assert_clean()
    leave_free(600 * MEGABYTE)
    machine.passes(machine.pytest())
    machine.assert_clean()
