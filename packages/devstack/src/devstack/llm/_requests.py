"""A request as a test sees it, whichever API it came by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant", "call", "result"]
    text: str


@dataclass(frozen=True)
class View:
    """The whole conversation that a request stands for, and the tools that it offers."""

    turns: Sequence[Turn] = ()
    tools: Sequence[str] = ()

    def said_by(self, role: str) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == role]


class SeenRequest(dict[str, Any]):
    """A request's JSON body, with its ``path``, and its ``headers`` under lower-case names.

    The properties mean the same for every API.
    """

    def __init__(
        self,
        body: Mapping[str, Any],
        headers: Mapping[str, str],
        path: str = "",
        view: View | None = None,
    ) -> None:
        super().__init__(body)
        self.headers = dict(headers)
        self.path = path
        self._view = view or View()

    @property
    def user_text(self) -> str:
        """The text of the user's last message. A tool's result is not such a message."""
        return "".join(self._view.said_by("user")[-1:])

    @property
    def system_text(self) -> str:
        """The instructions, and the system's and the developer's messages, joined by newlines."""
        return "\n".join(self._view.said_by("system"))

    @property
    def tool_names(self) -> list[str]:
        """The tools that the model is offered."""
        return list(self._view.tools)

    @property
    def tool_results(self) -> list[str]:
        """The text of every tool result in the conversation, oldest first."""
        return self._view.said_by("result")
