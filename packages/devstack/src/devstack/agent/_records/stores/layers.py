"""The slots "state" and "artifacts"."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from devstack import Layer, Slot
from devstack.agent._base.settings import AgentConfig
from devstack.agent._records.stores.interface import Artifacts, Shelves, State
from devstack.agent._records.stores.memory import MemoryShelves
from devstack.agent._records.stores.sqlite import opened

T = TypeVar("T")


def _slot(name: str, store: Callable[[Shelves], T]) -> Slot[T]:
    async def memory() -> T:
        return store(MemoryShelves())

    def sqlite(config: AgentConfig) -> Iterator[T]:
        with opened(name, getattr(config, name)) as shelves:
            yield store(shelves)

    return Slot(
        name,
        [Layer("memory", memory), Layer("sqlite", sqlite)],
        choose=lambda config: getattr(config, name).chosen(),
    )


state = _slot("state", State)
artifacts = _slot("artifacts", Artifacts)
