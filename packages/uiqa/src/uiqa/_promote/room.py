"""Letting the proof's own app have what it would share with the running one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from uiqa._instance.instance import Instance


class Room:
    """Make one once the app has started, and before any step."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._start = instance.data.set_aside("start") if instance.data.is_shared else None

    @contextmanager
    def lent(self) -> Iterator[dict[str, str]]:
        """The proof may need our fixed ports, and shared data as it was at the start.

        Give the variables to add to the proof's environment.
        """
        instance, data = self._instance, self._instance.data
        with ExitStack() as afterwards:
            if self._start is not None:
                afterwards.callback(data.restore, data.set_aside("present"))
                data.restore(self._start)
            if instance.services.has_fixed_port:
                afterwards.callback(instance.restart)
                instance.stop_services(keep_page=True)
            yield {}
