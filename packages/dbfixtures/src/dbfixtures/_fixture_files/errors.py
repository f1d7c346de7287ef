"""The error that passes between the parts that read a fixture file."""


class LineError(Exception):
    """A fault found by code that knows the line but not the file."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")
