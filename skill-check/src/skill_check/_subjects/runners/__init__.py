"""The task runners. Each is imported only when a document mentions one of its programs."""

from importlib import import_module

from skill_check._subjects.interface import Runner

RUNNERS = {
    "make": ("make", "gmake"),
    "nox": ("nox",),
    "tox": ("tox",),
    "just": ("just",),
    "npm": ("npm", "pnpm", "yarn"),
}
"""Each runner's module, and the programs that it answers for."""


def load_runner(name: str) -> Runner:
    runner: Runner = import_module(f"{__name__}.{name}").RUNNER
    return runner
