import copy
from pathlib import Path

import helpdesk

from devstack import Identity
from devstack.agent import (
    Reply,
    assert_isolated,
    assert_order,
    fail_next,
    layers,
    run_query,
    runtime,
)

FIND, REFUND = Reply.call("find_order", {"number": 1}), Reply.call("refund", {"number": 1})


def production_config(devstack_llm, monkeypatch):
    """agent.toml, but for the model's address."""
    monkeypatch.chdir(Path(__file__).parent)
    monkeypatch.setattr(helpdesk, "ORDERS", copy.deepcopy(helpdesk.ORDERS))
    config = runtime.load_config("agent.toml").model_dump()
    config["llm"]["base_url"] = devstack_llm.url
    return config


stack = runtime.fixture(config=production_config)


def test_a_refund_waits_for_a_person(stack, devstack_llm):
    devstack_llm.add(FIND, REFUND, "Your 24.00 is on its way.")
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


def test_the_model_is_told_of_a_rejection(stack, devstack_llm):
    devstack_llm.add(REFUND, "Sorry.")
    run_query(stack, "Refund order 1", approve=False)
    assert "rejected" in devstack_llm.requests[-1].tool_results[0]
    assert not helpdesk.ORDERS["dev", 1].refunded


def test_a_failed_lookup_is_retried(stack, devstack_llm):
    devstack_llm.add(FIND, "A teapot.")
    fail_next(stack, "find_order")
    outcome = run_query(stack, "What did I order?")
    assert_order(outcome.events, "tool.failed", "tool.completed", "task.completed")


def test_tenants_see_only_their_own_orders(stack, devstack_llm):
    dev, acme = Identity("dev", "dev", "dev"), Identity("acme", "buyer", "web")
    for identity in (dev, acme):
        devstack_llm.add(FIND, "Found it.")
        run_query(stack, "What did I order?", identity=identity)
    assert_isolated(stack, {dev: "teapot", acme: "anvil"})
