"""What the tests of every package share."""

import os
import shutil

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture(scope="session")
def program():
    """Find a system program by any of its names, or skip the test. Under CI, fail it instead."""

    def find(*names):
        for name in names:
            if path := shutil.which(name):
                return path
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        return give_up(f"{names[0]} is not installed; `make system-deps` installs it")

    return find
