"""The runtime's client against a server that nobody has scripted."""

import pytest

from devstack.agent import AgentError, Attachment, assert_order, run_query, runtime

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture
def agent(llama):
    def agent(*tools, parameters=(), **settings):
        parameters = {"temperature": 0, **dict(parameters)}
        llm = {"base_url": llama, "model": "m", "backoff": 0, "parameters": parameters, **settings}
        return runtime.assemble({"llm": llm, "memory": {}}, override={"tools": list(tools)})

    return agent


def ask(stack, messages, **options):
    return stack.call(lambda: stack["llm"].complete(stack["identity"], messages, **options))


def test_a_stream_has_the_text_and_the_usage_of_the_whole_reply(agent):
    pieces = []
    with agent() as stack:
        whole, streamed = ask(stack, QUESTION), ask(stack, QUESTION, on_text=pieces.append)
        reported = stack["events"].history()[-1].payload["usage"]
    assert "Paris" in whole.text
    assert ("".join(pieces), len(pieces) > 3) == (whole.text, True)
    assert streamed.usage.total_tokens == whole.usage.total_tokens == reported["total_tokens"]
    assert streamed.usage.completion_tokens == len(pieces) + 1  # The last token ends the reply.
    assert streamed.usage.cached_tokens > 0


def test_an_answer_fits_its_schema(agent):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    with agent() as stack:
        assert "Paris" in ask(stack, QUESTION, schema=schema, max_tokens=40).value["city"]


@pytest.mark.parametrize("on_text", [None, print])
def test_a_prompt_past_the_window_is_named_as_such(agent, on_text):
    with agent() as stack, pytest.raises(AgentError) as caught:
        ask(stack, [{"role": "user", "content": "word " * 600}], on_text=on_text)
    assert caught.value.code == "llm_context_exceeded"


def test_a_session_outlives_its_window(agent):
    query = f"Here is a list: {'apple, pear, ' * 30}\nWhat is the capital of France?"
    with agent() as stack:
        assert [run_query(stack, query, timeout=60).status for _ in range(5)] == ["complete"] * 5
        assert stack["events"].wait("llm.failed").payload["code"] == "llm_context_exceeded"


@pytest.fixture
def asked():
    return []


@pytest.fixture
def weather(asked):
    def weather(city: str = "everywhere"):
        """Tell the weather in a city."""
        asked.append(city)
        return Attachment("image/png", b"a map") if city == "Bergen" else "rainy"

    return weather


def test_the_model_calls_a_tool_and_answers(agent, weather, asked):
    with agent(weather) as stack:
        assert "rain" in run_query(stack, "What is the weather in Oslo?", timeout=60).result
    assert asked == ["Oslo"]


def test_a_model_that_cannot_see_is_asked_again_without_the_image(agent, weather):
    with agent(weather, retries=0) as stack:
        outcome = run_query(stack, "What is the weather in Bergen?", timeout=60)
        assert "image" in stack["events"].wait("llm.failed").payload["error"]
    # What so small a model then says is no matter.
    assert_order(outcome.events, "tool.completed", "llm.failed", "llm.completed")


@pytest.mark.parametrize("limit", [10, 16, 22, 25])
def test_a_call_that_the_token_limit_cuts_is_not_run(agent, weather, asked, limit):
    with agent(weather, max_tokens=limit) as stack:
        outcome = run_query(stack, "What is the weather in Oslo?", timeout=60)
    assert (outcome.code, asked) == ("llm_truncated", [])
