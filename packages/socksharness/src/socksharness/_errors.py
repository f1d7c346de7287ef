"""The base of our errors."""


class SocksharnessError(Exception):
    """The base of every error that socksharness raises under a name of its own."""
