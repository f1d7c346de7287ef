"""What can go wrong with a program."""

from devstack._model.errors import DevstackError


class ProcessError(DevstackError, RuntimeError):
    """A program could not be run, did not become ready, failed as a job, or exited by itself."""


class NotReadyError(DevstackError):
    """A check saw something else than a ready program. The message says what."""
