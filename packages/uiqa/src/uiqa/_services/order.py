"""Which services last, which run once, and which must start before which. No I/O."""

from collections.abc import Iterable, Mapping

from uiqa._config import Service


class Order:
    def __init__(self, declared: Mapping[str, Service]) -> None:
        self._declared = declared
        self.all = set(declared)
        once = {name for name, service in declared.items() if service.conditions.exit}
        self.lasting = self.all - once
        self.foreign = {name for name, service in declared.items() if service.command is None}
        """Those that were running already, and that uiqa cannot restart."""
        # A one-shot service may wait for another by its address, without saying that it needs it.
        text = repr([declared[name] for name in once])
        reachable = {
            name
            for name, service in declared.items()
            if once
            and once.isdisjoint(self.with_needs([name]))
            and (service.port or service.url or f"{{{name}." in text)
        }
        self.before_pause = self.with_needs(once | (reachable - self.foreign))
        """Those that must be started for all the one-shot services to end."""

    def with_needs(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        return found.union(*(self.with_needs(self._declared[name].needs) for name in found))
