"""The task runners. Each is imported only when a document mentions one of its programs."""

from importlib import import_module

from skill_check._subjects.interface import Runner

RUNNERS = {
    "make": ("make", "gmake"),
    "nox": ("nox",),
    "tox": ("tox",),
    "just": ("just",),
    "npm": ("npm", "pnpm", "yarn"),
    "bun": ("bun",),
    "task": ("task", "go-task"),
    "mise": ("mise",),
    "uv": ("uv",),
    "cargo": ("cargo",),
}
"""Each runner's module, and the programs that it answers for."""


def load_runner(name: str) -> Runner:
    runner: Runner = import_module(f"{__name__}.{name}").RUNNER
    return runner
