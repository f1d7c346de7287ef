"""The step that runs any Playwright code."""

from uiqa._commands.steps.acting import TOLD_WITHIN, keep_secret, name_password
from uiqa._driver.session import Session
from uiqa._errors import UiqaError
from uiqa._protocol.command import argument, seconds, takes
from uiqa._protocol.results import Result, plain, to_json


@takes(
    argument("code", "Python that has `page`, `context`, `app` and `expect`, or - for stdin"),
    argument("--timeout", "when to stop it", type=seconds, metavar="SECONDS", default=30),
)
def run(session: Session, code: str, timeout: float) -> Result:
    """Run Playwright code, and print the value of its last line."""
    from uiqa._driver.python import execute
    from uiqa._promote import snippets

    if code == "-":
        try:
            code = session.caller.read_input().decode("utf-8-sig")
        except UnicodeDecodeError:
            raise UiqaError("the code is not UTF-8") from None
    snippet, journal, tabs = snippets.parse(code), session.journal, session.instance.tabs
    for name in snippet.variables & session.caller.env.keys():
        keep_secret(session, name)
    acts = not snippet.only_asserts
    if acts:
        session.app.events.mark()
    printed, value = execute(session, snippet, timeout)
    if tabs.is_open and tabs.pages:
        tabs.settle(TOLD_WITHIN)  # The page tells of what has gone into a password field.
    texts, hidden = snippet.texts, dict[str, str]()
    for secret in tabs.secrets.values():  # The longest come first, and so before their beginnings.
        is_inside = tabs.secrets.is_everywhere(secret) and any(secret in each for each in texts)
        if secret in texts or (is_inside and not any(secret in each for each in hidden)):
            hidden[secret] = name_password(session, secret)
    inside = set(filter(tabs.secrets.is_everywhere, hidden))
    source = snippet.hiding(hidden, inside).for_spec()
    journal.add(source, acts=acts, needs_mark=acts, asserts=snippet.asserts)
    value = plain(value)
    lines = [printed.removesuffix("\n"), "" if value is None else to_json(value, indent=2)]
    return Result("\n".join(filter(None, lines)), {"value": value, "output": printed})
