"""The link that lets no half of a call through, and no answer that a filter has stopped."""

from devstack.agent._base.errors import AgentError
from devstack.agent._llm.chat import Completion, Request, Send, TruncatedError


async def whole(send: Send, request: Request) -> Completion:
    completion = await send(request)
    if completion.refusal or completion.finish_reason == "content_filter":
        reason = completion.refusal or "the provider's content filter stopped it"
        raise AgentError("llm_refused", f"the model refused: {reason}")
    calls = completion.tool_calls
    # Text alone passes, with its finish_reason, as a caller may have asked for only so much.
    if completion.finish_reason == "length" and (calls or not completion.text.strip()):
        raise TruncatedError(completion)
    # Some servers say "tool_calls" whatever has ended the reply, and close the JSON themselves.
    if calls and completion.at_limit:
        raise TruncatedError(completion)
    return completion
