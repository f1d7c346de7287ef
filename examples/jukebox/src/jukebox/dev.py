"""The development entry point: the production stack, with sample music and uiqa's control endpoint.

Nothing else in jukebox imports this module, or uiqa.
"""

import argparse
import signal
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Engine

from devstack import Assembly, Stack, http_server
from jukebox import stack
from jukebox.events import Event, EventBus, emit
from jukebox.samples import write_samples, write_scale
from jukebox.worker import ScanWorker
from uiqa import Control

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def control(db: Engine, worker: ScanWorker, events: EventBus) -> Any:
    def forget_last_scan() -> None:
        worker.latest = None

    def publish(name: str, payload: dict[str, Any] | None) -> None:
        emit(events, _EVENT.validate_python({**(payload or {}), "type": name}))

    return Control(
        database=db.url.database,
        before_restore=worker.idle,  # A scan would go on writing afterwards.
        after_restore=forget_last_scan,
        emit=publish,
    ).asgi()


def assemble(home: Path, port: int) -> Stack:
    if not (music := home / "music").exists():
        write_samples(music)
        write_scale(music)
    app = Assembly(extends=stack.app)
    mounts = {**stack.MOUNTS, "/__test": app.layer(control)}
    app.add(http_server(mounts, port=port, public=[*stack.PUBLIC, "/__test/*"]), replace=True)
    return app.assemble(stack.Config(home=home))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m jukebox.dev", description=__doc__)
    parser.add_argument("--home", type=Path, default=Path(".jukebox"), help="where data is kept")
    parser.add_argument("--port", type=int, default=0, help="by default, a free one")
    parser.add_argument("--window", action="store_true", help="show it in a desktop window")
    arguments = parser.parse_args()
    if arguments.window:
        from jukebox.desktop import show

        return show(assemble(arguments.home, arguments.port))
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    with assemble(arguments.home, arguments.port) as running:
        print(f"Sign in at {running['http'].sign_in_url}", flush=True)
        signal.sigwait(STOP_SIGNALS)


if __name__ == "__main__":
    main()
