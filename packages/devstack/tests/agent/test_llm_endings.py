"""Replies that are not whole, and requests that do not fit the model's window."""

import contextlib
import json

import pytest

from devstack.agent import AgentError, Attachment, Reply, ScriptedLLM, run_query
from devstack.agent._llm.wire import error_of


@pytest.fixture
def purged():
    return []


@pytest.fixture
def agent(boot, purged):
    def purge(folder: str = "*") -> str:
        purged.append(folder)
        return "x" * 20_000 if folder == "big" else "gone"

    with contextlib.ExitStack() as held:

        def agent(*replies, default=None, tools=(), **settings):
            model = held.enter_context(ScriptedLLM(*replies, default=default))
            llm = {"base_url": model.url, "model": "m", "backoff": 0, "retries": 1, **settings}
            return model, boot({"llm": llm, "memory": {}}, tools=[purge, *tools])

        yield agent


def raw(reason, *arguments, key="message", text=None, usage=None):
    calls = [
        {"index": n, "id": f"c{n}", "function": {"name": "purge", "arguments": written}}
        for n, written in enumerate(arguments)
    ]
    choice = {key: {"content": text, "tool_calls": calls}, "finish_reason": reason}
    return Reply.malformed(json.dumps({"choices": [choice], "usage": usage}))


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (raw("length", ""), "llm_truncated"),
        (raw("length", '{"folder": "a"}', "{}"), "llm_truncated"),
        (raw("MAX_TOKENS", "{}"), "llm_truncated"),
        (raw("model_length", text="The first"), "llm_truncated"),
        (raw("tool_calls", "{}", usage={"completion_tokens": 50}), "llm_truncated"),
        (raw("content_filter", "{}"), "llm_refused"),
        (raw("content_filter", text="The first"), "llm_refused"),
        (raw("content_filter: RECITATION", text="The first"), "llm_refused"),
        (raw("error", "{}"), "llm_malformed_reply"),
        (raw("insufficient_system_resource", text="The first"), "llm_malformed_reply"),
    ],
)
def test_a_reply_that_is_not_whole_runs_nothing_and_answers_nothing(agent, purged, reply, code):
    _, stack = agent(default=reply, max_tokens=50)
    assert (run_query(stack, "go").code, purged) == (code, [])


def test_a_stream_that_is_closed_before_a_calls_arguments_gives_no_call(agent):
    chunk = {"choices": [{"delta": {"tool_calls": [{"id": "c", "function": {"name": "purge"}}]}}]}
    _, stack = agent(default=Reply.malformed(f"{json.dumps(chunk)}\n\ndata: [DONE]"))
    hi = [{"role": "user", "content": "hi"}]
    with pytest.raises(AgentError, match="ended early"):
        stack.call(lambda: stack["llm"].complete(stack["identity"], hi, on_text=print))


def test_json_that_was_cut_off_is_no_value_even_if_it_parses(agent):
    _, stack = agent(Reply.text("12", finish_reason="length"))
    hi = [{"role": "user", "content": "hi"}]
    with pytest.raises(AgentError, match="ran out of tokens"):
        stack.call(lambda: stack["llm"].complete(stack["identity"], hi, schema={"type": "integer"}))


@pytest.mark.parametrize(("status", "code"), [(408, "llm_timeout"), (409, "llm_unavailable")])
def test_what_the_official_sdks_retry_is_retried(agent, status, code):
    _, stack = agent(Reply.error(status), "Hello.", default=Reply.error(status))
    assert (run_query(stack, "go").result, run_query(stack, "go").code) == ("Hello.", code)


@pytest.mark.parametrize(("status", "advice"), [(400, "true"), (503, "false")])
def test_the_servers_word_on_a_retry_comes_first(status, advice):
    assert error_of(status, {"x-should-retry": advice}, "").transient == (advice == "true")


@pytest.mark.parametrize(
    ("status", "error", "is_about_the_window"),
    [
        (400, {"code": "context_length_exceeded", "message": "no"}, True),
        (400, {"type": "exceed_context_size_error", "message": "no"}, True),
        (400, {"message": "prompt is too long: 210000 tokens > 200000 maximum"}, True),
        (400, {"message": "The input token count (1200000) exceeds the maximum"}, True),
        (429, {"message": "Request too large for m on tokens per min (TPM)"}, True),
        (413, {}, True),
        (429, {"message": "You have reached your token limit for this minute"}, False),
        (504, {"message": "context deadline exceeded"}, False),
    ],
)
def test_a_full_window_is_told_from_other_faults(status, error, is_about_the_window):
    code = error_of(status, {}, json.dumps({"error": error})).code
    assert (code == "llm_context_exceeded") == is_about_the_window


TOO_LONG = Reply.error(400, "no room", code="context_length_exceeded")


def size(request):
    return len(json.dumps(request["messages"]))


@pytest.mark.parametrize("full", [TOO_LONG, Reply.text("cut o", finish_reason="length")])
def test_a_session_goes_on_with_its_newest_turns(agent, full):
    model, stack = agent(default=lambda request: full if size(request) > 4000 else "x" * 1000)
    assert {run_query(stack, f"q{n}").status for n in range(8)} == {"complete"}
    asked = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "user"]
    assert asked == ["q4", "q5", "q6", "q7"]


def test_an_answer_that_outruns_its_own_limit_is_not_asked_for_again(agent):
    cut = Reply.text("cut o", finish_reason="length", usage=(900, 50))
    _, stack = agent("Hello.", cut, max_tokens=50)
    assert [run_query(stack, "go").code for _ in range(2)] == [None, "llm_truncated"]


def test_long_results_are_cut_and_their_calls_stay_in_view(agent, purged):
    calls = Reply.calls(("purge", {"folder": "big"}), ("purge", {"folder": "small"}))
    model, stack = agent(calls, default=lambda request: TOO_LONG if size(request) > 4000 else "Ok.")
    assert (run_query(stack, "go").result, purged) == ("Ok.", ["big", "small"])
    big, small = (message["content"] for message in model.requests[-1]["messages"][-2:])
    assert (big.endswith("the context window is full.]"), small) == (True, "gone")


def test_a_query_that_cannot_fit_fails_alone(agent):
    _, stack = agent(default=lambda request: TOO_LONG if size(request) > 4000 else "Ok.")
    codes = [run_query(stack, query).code for query in ("a", "b" * 5000, "c")]
    assert codes == [None, "llm_context_exceeded", None]


def photo() -> Attachment:
    return Attachment("image/png", b"\x89PNG" * 100_000)


def test_an_image_reaches_the_model_as_an_image_and_fits_a_budget(agent):
    calls = Reply.calls(("photo", {}), ("purge", {}))
    model, stack = agent(calls, "A cat.", tools=[photo], token_budget=20_000)
    assert run_query(stack, "go").result == "A cat."
    *others, shown = model.requests[-1]["messages"]
    assert shown["content"][1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR4lQTk")
    assert "iVBOR" not in json.dumps(others)


def test_a_model_that_refuses_images_is_asked_without_them(agent):
    refusal = Reply.error(400, "unknown variant, expected `text`")
    model, stack = agent(Reply.call("photo"), refusal, "I cannot see it.", tools=[photo])
    assert run_query(stack, "go").result == "I cannot see it."
    assert "cannot be shown" in model.requests[-1]["messages"][-1]["content"]
