"""The two ways to fail, which the command line tells apart by its exit status."""


class UiqaError(Exception):
    """uiqa could not do what was asked: the config is wrong, say, or the app did not start."""


class CheckError(AssertionError):
    """The app was not as a step required."""
