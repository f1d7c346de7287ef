"""The error of fixture files, apart so that naming it imports neither PyYAML nor pydantic."""


class FixtureFileError(ValueError):
    """A fixture file is missing, is not YAML, or does not fit the type asked for."""


class LineError(Exception):
    """A fault found by code that knows the line but not the file."""

    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"{line}: {problem}")
