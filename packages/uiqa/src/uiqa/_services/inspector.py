"""Having an unmodified app open its web view to a debugger, and finding its pages there."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Inspector:
    """One kind of web view's debugger. Each function takes the port on which it is to listen."""

    variables: Callable[[int], dict[str, str]]
    """What the app needs in its environment."""
    pages: Callable[[int], list[str]]
    """The paths or ids of the app's pages. An OSError means that it is not listening."""
    hint: str
    """What a user can try if no page appears."""

    def why_no_page(self, port: int) -> str | None:
        try:
            if self.pages(port):
                return None
            problem = "it lists no page"
        except (OSError, ValueError) as error:
            problem = str(error)
        return f"its window's inspector, on port {port}: {problem}. {self.hint}"
