"""Jukebox in a window of its own, on pywebview. Its page can call `Bridge`."""

import argparse
import shutil
import signal
import threading
from collections.abc import Iterable
from pathlib import Path

import webview

from devstack import Stack
from jukebox.stack import Config, app

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class Bridge:
    """The page calls these as `pywebview.api.NAME()`."""

    def __init__(self, music: Path) -> None:
        self._music = music

    def music_folder(self) -> str:
        return str(self._music)

    def import_files(self) -> list[str]:
        """Ask for files in the desktop's own dialog, and copy them in."""
        chosen = webview.windows[0].create_file_dialog(allow_multiple=True) or ()
        return copy_new(map(Path, chosen), self._music)


def copy_new(files: Iterable[Path], music: Path) -> list[str]:
    """Copy the files whose names are not taken, and return those names."""
    new = [file for file in files if not (music / file.name).exists()]
    for file in new:
        shutil.copy2(file, music)
    return [file.name for file in new]


def show(stack: Stack) -> None:
    """Open the stack, and keep it until the window is closed or a signal comes."""

    def close_on_signal() -> None:
        signal.sigwait(STOP_SIGNALS)
        webview.windows[0].destroy()

    # GTK's loop would keep a Python handler from running.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    with stack:
        url, bridge = stack["http"].sign_in_url, Bridge(stack["music"])
        webview.create_window(
            "Jukebox", url, js_api=bridge, width=1280, height=800, text_select=True
        )
        threading.Thread(target=close_on_signal, daemon=True).start()
        webview.start(private_mode=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m jukebox.desktop", description=__doc__)
    parser.add_argument("--home", type=Path, default=Path(".jukebox"), help="where data is kept")
    parser.add_argument("--music", type=Path, help="by default, `music` inside the home")
    show(app.assemble(Config(**vars(parser.parse_args()))))
