"""`devstack up --detach`: start `up` in the background, and show its output until it is ready."""

import argparse
import contextlib
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from devstack._cli.errors import UsageError
from devstack._cli.running import journal, registry
from devstack._cli.running.masking import Masks


def launch(arguments: argparse.Namespace, argv: Sequence[str]) -> int:
    registry.free_name(arguments)
    for number in (signal.SIGTERM, signal.SIGHUP):  # Whoever gives up on us wants no stack either.
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with registry.holding() as folder, (folder / "output").open("ab") as output:
        up = subprocess.Popen(
            [sys.executable, "-P", "-m", "devstack", *argv, f"--folder={folder}"],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        with contextlib.ExitStack() as unless_ready:
            unless_ready.callback(up.wait)
            unless_ready.callback(up.terminate)
            outcome = _relay(up, folder, arguments)
            if outcome == "ready":
                unless_ready.pop_all()
                up.returncode = 0  # It outlives us, so there is nothing to wait for.
                print(
                    f"It runs in the background, with pid {up.pid}. "
                    "Try `devstack status`, `devstack logs -f` and `devstack down`.",
                    flush=True,
                )
                return 0
        problem = "the stack could not start"
        if outcome is None:  # It had no time to put its last words in the journal.
            last_words = (folder / "output").read_text(errors="replace")[-2000:]
            if not arguments.show_secrets:
                last_words = Masks().apply(last_words)
            problem += f", and ended with status {up.returncode}\n{last_words}".rstrip()
        raise UsageError(problem)


def _relay(
    up: "subprocess.Popen[bytes]", folder: Path, arguments: argparse.Namespace
) -> str | None:
    """Return the kind of the entry with which the boot has ended, if there is one."""
    with contextlib.closing(journal.Reader(folder)) as reader:
        for entries in reader.follow(lambda: up.poll() is None):
            printer = journal.Printer(journal.layer_names(folder), secrets=arguments.show_secrets)
            for entry in entries:
                if not (arguments.quiet and entry.kind == "output" and entry.layer):
                    printer.print([entry])
                if entry.kind in ("ready", "failed", "exit"):
                    return entry.kind
    return None
