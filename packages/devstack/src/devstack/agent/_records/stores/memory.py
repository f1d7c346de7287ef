"""The driver that keeps nothing past its stack."""


class MemoryShelves:
    durable = False

    def __init__(self) -> None:
        self._shelves: dict[str, dict[str, bytes]] = {}

    def flush(self) -> None:
        pass

    def read(self, shelf: str, key: str) -> bytes | None:
        return self._shelves.get(shelf, {}).get(key)

    def write(self, shelf: str, key: str, value: bytes) -> None:
        self._shelves.setdefault(shelf, {})[key] = value

    def remove(self, shelf: str, key: str) -> None:
        self._shelves.get(shelf, {}).pop(key, None)

    def entries(self, shelf: str) -> list[tuple[str, bytes]]:
        return list(self._shelves.get(shelf, {}).copy().items())
