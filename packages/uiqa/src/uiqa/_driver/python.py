"""Running the Python of `uiqa run`, and saying what went wrong with it."""

import ast
import contextlib
import difflib
import io
import os
import re
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from playwright.sync_api import Error, expect

from uiqa._driver.session import Session
from uiqa._engines.playwright_internals import wording
from uiqa._engines.playwright_internals.interrupting import Overdue, limited
from uiqa._engines.playwright_internals.patching import around_each_action, expecting_within
from uiqa._errors import CheckError, UiqaError
from uiqa._promote.snippets import FILE, Snippet


def execute(session: Session, snippet: Snippet, seconds: float) -> tuple[str, Any]:
    """Return what it printed, and the value of its last line if that is an expression."""
    page, names, events = session.page, session.journal.names, session.instance.events
    names |= {"page": page, "context": page.context, "app": session.app}
    for name, value in {"expect": expect, "os": os, "re": re, "Path": Path}.items():
        names.setdefault(name, value)
    *body, last = snippet.tree.body
    ending = last.value if isinstance(last, ast.Expr) else ast.Constant(None)
    start = ast.Module(body if isinstance(last, ast.Expr) else [*body, last], [])
    end = ast.fix_missing_locations(ast.Expression(ending))
    variables = {name: session.caller.env.get(name) for name in snippet.variables}

    @contextlib.contextmanager
    def marking(action: str, arguments: list[Any]) -> Iterator[None]:
        events.mark()  # As in a spec.
        with session.instance.tabs.typing(action, arguments):
            yield

    try:
        with (
            contextlib.chdir(session.caller.cwd),
            contextlib.redirect_stdout(io.StringIO()) as printed,
            _environment(variables),
            around_each_action(marking),
            expecting_within(session.instance.tabs.timeout),
            limited(seconds),
        ):
            exec(compile(start, FILE, "exec"), names)
            value = eval(compile(end, FILE, "eval"), names)
    except Overdue as error:
        raise CheckError(
            f"the code was stopped{_where(error, snippet)} after {seconds:g} s. "
            "--timeout gives it longer"
        ) from None
    except BrokenPipeError:  # The caller has gone.
        raise
    except (Exception, SystemExit, KeyboardInterrupt) as error:
        raise _explained(error, snippet) from None
    return printed.getvalue(), value


@contextlib.contextmanager
def _environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    """The daemon's own is that of `uiqa up`, and not that of this step's shell."""

    def put(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in variables}
    put(variables)
    try:
        yield
    finally:
        put(before)


def _where(error: BaseException, snippet: Snippet) -> str:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == FILE]
    return f" in line {lines[0]}" if lines and "\n" in snippet.source else ""


def _explained(error: BaseException, snippet: Snippet) -> Exception:
    kind: type[Exception] = CheckError
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    if isinstance(error, Error):
        text = wording.of_action(error)
        kind = UiqaError if wording.is_mistake(error.message) else CheckError
    elif isinstance(error, AssertionError):
        text = wording.of_assertion(error) or "an assertion does not hold"
    elif isinstance(error, UiqaError):
        kind, text = UiqaError, str(error)
    elif isinstance(error, NameError):
        kind = UiqaError
        text += ". The code has page, context, app, expect, os, re and Path"
    elif isinstance(error, AttributeError):
        kind = UiqaError
        snake = re.sub(r"[A-Z]", lambda found: f"_{found[0].lower()}", error.name or "")
        if close := difflib.get_close_matches(snake, dir(error.obj), 1):
            text += f". Did you mean {close[0]}?"
    return kind(f"the code failed{_where(error, snippet)}: {text}")
