import copy
from pathlib import Path

import helpdesk
import pytest

from devstack import Identity
from devstack.agent import (
    Reply,
    ScriptedLLM,
    assert_isolated,
    assert_order,
    fail_next,
    layers,
    run_query,
    runtime,
)

FIND, REFUND = Reply.call("find_order", {"number": 1}), Reply.call("refund", {"number": 1})


@pytest.fixture
def model():
    with ScriptedLLM() as model:
        yield model


def production_config(model, monkeypatch):
    """agent.toml, but for the model's address."""
    monkeypatch.chdir(Path(__file__).parent)
    monkeypatch.setattr(helpdesk, "ORDERS", copy.deepcopy(helpdesk.ORDERS))
    config = runtime.load_config("agent.toml").model_dump()
    config["llm"]["base_url"] = model.url
    return config


stack = runtime.fixture(config=production_config)


def test_a_refund_waits_for_a_person(stack, model):
    model.add(FIND, REFUND, "Your 24.00 is on its way.")
    client = stack.client()
    task_id = client.post("/v1/control/start", json={"query": "It broke"}).json()["task_id"]
    asked = stack[layers.events].wait("tool.approval_requested")
    assert not helpdesk.ORDERS["dev", 1].refunded

    gate = {"task_id": task_id, "pause_token": asked.payload["pause_token"]}
    client.post("/v1/control/approve", json=gate).raise_for_status()
    assert (
        stack[layers.events].wait("task.completed").payload["result"] == "Your 24.00 is on its way."
    )
    assert helpdesk.ORDERS["dev", 1].refunded


def test_the_model_is_told_of_a_rejection(stack, model):
    model.add(REFUND, "Sorry.")
    run_query(stack, "Refund order 1", approve=False)
    assert "rejected" in model.requests[-1]["messages"][-1]["content"]
    assert not helpdesk.ORDERS["dev", 1].refunded


def test_a_failed_lookup_is_retried(stack, model):
    model.add(FIND, "A teapot.")
    fail_next(stack, "find_order")
    outcome = run_query(stack, "What did I order?")
    assert_order(outcome.events, "tool.failed", "tool.completed", "task.completed")


def test_tenants_see_only_their_own_orders(stack, model):
    dev, acme = Identity("dev", "dev", "dev"), Identity("acme", "buyer", "web")
    for identity in (dev, acme):
        model.add(FIND, "Found it.")
        run_query(stack, "What did I order?", identity=identity)
    assert_isolated(stack, {dev: "teapot", acme: "anvil"})
