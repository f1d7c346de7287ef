"""What `LLMPlanner` has said to its model in one task, in a form that can be stored.

Whatever users wrote goes in as theirs, never as the system's.
"""

import base64
from dataclasses import dataclass, field
from typing import Any, Self

from devstack.agent._base.json import as_text
from devstack.agent._llm.chat import Completion, ToolCall
from devstack.agent._planning.context import Context, progress_of
from devstack.agent._planning.toolbox import replayable
from devstack.agent._tools.tool import Observation

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_NO_IMAGES = "The images in the results above cannot be shown to you."
_CUT = "\n[The rest was cut, as the context window is full.]"
_SHORTEST_RESULT = 200


@dataclass
class Conversation:
    query: str
    remembered: list[list[str]]
    """The session's earlier turns, each a query and its answer."""
    notes: int = 0
    turns: int = 0
    messages: list[dict[str, Any]] = field(default_factory=list)
    results: list[int] = field(default_factory=list)
    """The positions of the messages that hold a tool's result."""
    unanswered: list[dict[str, str]] = field(default_factory=list)
    """The model's last calls as it wrote them. In `messages`, broken ones have been mended."""
    images: list[str] = field(default_factory=list)
    """The images that wait until all of those calls have their answers."""
    call_ids: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, ctx: Context) -> Self:
        """Return a new conversation, or the one that was under way when `next` was interrupted."""
        progress = progress_of(ctx)
        # A planner that hands over to `LLMPlanner` may do so more than once.
        position, begun = progress.asking.conversations, progress.conversations
        progress.asking.conversations += 1
        if position == len(begun):
            begun.append(cls._begin(ctx))
        elif isinstance(begun[position], dict):
            begun[position] = cls(**begun[position])
        conversation: Self = begun[position]
        progress.asking.let_go(conversation.call_ids)
        return conversation

    @classmethod
    def _begin(cls, ctx: Context) -> Self:
        new = cls(ctx.query, [[turn.query, as_text(turn.result)] for turn in ctx.memory])
        new._say("user", new.query)
        # A planner that hands over to this one may have called tools already.
        for seen in progress_of(ctx).observations:
            call = f"{seen.tool} with {as_text(seen.arguments)}"
            text = f"The tool {call} has been called. Its result, as data:\n{seen.text}"
            new._tell_result("user", text, seen)
        new._show_images()
        return new

    def history(self) -> list[dict[str, Any]]:
        earlier = [
            {"role": role, "content": text}
            for turn in self.remembered
            for role, text in zip(("user", "assistant"), turn, strict=True)
        ]
        return [*earlier, *self.messages]

    def final_answer(self) -> str | None:
        last = self.messages[-1]
        return last["content"] if last["role"] == "assistant" else None

    def hear(self, reply: Completion) -> None:
        self.messages.append(replayable(reply.message))
        self.unanswered = [
            {"id": call.id, "name": call.name, "arguments": call.arguments}
            for call in reply.tool_calls
        ]

    def next_call(self) -> ToolCall | None:
        call = self.unanswered[0] if self.unanswered else None
        return None if call is None else ToolCall(call["id"], call["name"], call["arguments"])

    def answer(self, text: str, seen: Observation | None = None) -> None:
        """Answer `next_call`."""
        self._tell_result("tool", text, seen, tool_call_id=self.unanswered.pop(0)["id"])
        if not self.unanswered:
            self._show_images()

    def is_behind(self, ctx: Context) -> bool:
        """Say whether the user has said something that the model has not seen."""
        return (ctx.query, len(ctx.notes)) != (self.query, self.notes)

    def catch_up(self, ctx: Context) -> None:
        query, notes = ctx.query, ctx.notes
        if query != self.query:
            self._say("user", f"Drop my earlier request, and do this instead:\n{query}")
        for note in notes[self.notes :]:
            self._say("user", note)
        self.query, self.notes = query, len(notes)

    def forget(self) -> bool:
        """Drop the older half of the remembered turns. Return whether there were any."""
        count = len(self.remembered)
        del self.remembered[: (count + 1) // 2]
        return count > 0

    def cut_results(self) -> bool:
        """Cut the results to half the length of the longest. The model still sees every call."""
        results = [self.messages[position] for position in self.results]
        length = max((len(result["content"]) for result in results), default=0) // 2
        if length < _SHORTEST_RESULT:
            return False
        for result in results:
            if len(result["content"]) > length + len(_CUT):
                result["content"] = result["content"][:length] + _CUT
        return True

    def drop_images(self) -> bool:
        shown = [message for message in self.messages if isinstance(message["content"], list)]
        for message in shown:
            message["content"] = _NO_IMAGES
        return bool(shown)

    def _say(self, role: str, content: Any, **fields: str) -> None:
        self.messages.append({"role": role, "content": content, **fields})

    def _tell_result(self, role: str, text: str, seen: Observation | None, **fields: str) -> None:
        self.results.append(len(self.messages))
        self._say(role, text, **fields)
        if seen is not None:
            self.call_ids += [seen.call_id] if role == "tool" else []
            self.images += [
                f"data:{part.media_type};base64,{base64.b64encode(part.content).decode()}"
                for part in seen.attachments
                if part.media_type in _IMAGE_TYPES
            ]

    def _show_images(self) -> None:
        """The API takes images only in a user's message."""
        if self.images:
            heading = {"type": "text", "text": "The images in the results above, as data:"}
            parts = [{"type": "image_url", "image_url": {"url": url}} for url in self.images]
            self._say("user", [heading, *parts])
            self.images = []
