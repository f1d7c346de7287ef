"""An agent that owns its loop and talks to its model through the openai SDK."""

import json

import openai
import pytest

from devstack.agent import Finish, Reply, ScriptedLLM, runtime, tool


class SdkAgent:
    def __init__(self, base_url):
        self.base_url = base_url

    async def next(self, ctx):
        tools = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in ctx.tools
        ]
        messages = [{"role": "user", "content": ctx.query}]
        http = openai.DefaultAsyncHttpxClient(trust_env=False)
        async with openai.AsyncOpenAI(base_url=self.base_url, api_key="-", http_client=http) as sdk:
            while True:
                reply = await sdk.chat.completions.create(model="m", messages=messages, tools=tools)
                message = reply.choices[0].message
                if not message.tool_calls:
                    return Finish(message.content)
                messages.append(message)
                for call in message.tool_calls:
                    arguments = json.loads(call.function.arguments)
                    seen = await ctx.call_tool(call.function.name, arguments)
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": seen.text})


@pytest.mark.parametrize(
    ("verdict", "targets", "told"), [("approve", ["eu"], "eu is live"), ("reject", [], "reject")]
)
def test_a_gated_tool_waits_for_a_verdict_over_http(verdict, targets, told):
    deployed = []

    @tool(approval=True)
    def deploy(target: str) -> str:
        """Deploy to a region."""
        deployed.append(target)
        return f"{target} is live"

    with (
        ScriptedLLM(Reply.call("deploy", {"target": "eu"}), "done") as model,
        runtime.assemble(override={"tools": [deploy], "planner": SdkAgent(model.url)}) as stack,
    ):
        client = stack.client()
        task_id = client.post("/v1/control/start", json={"query": "ship it"}).json()["task_id"]
        asked = stack["events"].wait("tool.approval_requested")
        assert not deployed
        body = {"task_id": task_id, "pause_token": asked.payload["pause_token"]}
        client.post(f"/v1/control/{verdict}", json=body).raise_for_status()
        assert stack["events"].wait("task.completed").payload["result"] == "done"

    assert deployed == targets
    assert told in model.requests[1]["messages"][-1]["content"].lower()
