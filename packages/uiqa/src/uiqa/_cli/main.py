"""The entry point. A step for a running app takes the short way, through `client` alone."""

import os
import sys

from uiqa._protocol import client


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if argv == ["--version"]:
        from importlib.metadata import version

        print("uiqa", version("uiqa"))
        return 0
    try:
        command, name = client.glance(argv)
        lost = False
        if command not in (None, *client.LOCAL):
            instance = f"{client.project_folder()}/.uiqa/run/{client.instance_name(name)}"
            if channel := client.connect(instance):
                if (status := client.forward(channel, argv)) is not None:
                    sys.stdout.flush()
                    sys.stderr.flush()
                    os._exit(status)  # The interpreter's own way out would add a tenth to a step.
                lost = True

        from uiqa._cli import local

        return local.run(argv, daemon_lost=lost)
    except KeyboardInterrupt:
        return 130
