import httpx2
import pytest

from devstack.llm import ScriptedLLM


@pytest.fixture(scope="session")
def http():
    with httpx2.Client(trust_env=False) as client:
        yield client


@pytest.fixture
def server():
    with ScriptedLLM() as server:
        yield server
