"""The steps that go to another page, or to another tab."""

from uiqa._driver.session import Session
from uiqa._errors import UiqaError
from uiqa._promote.source import call
from uiqa._protocol.command import argument, takes
from uiqa._protocol.results import Result


@takes(argument("url", "a path of the app, or a whole URL"))
def goto(session: Session, url: str) -> Result:
    """Open an address."""
    session.app.goto(url := session.instance.services.fill("the URL", url))
    session.journal.add(call("uiqa_app.goto", url), paced=True)
    opened = "the page stays at" if session.aftermath.downloads.begun else "opened"
    return Result(f"{opened} {session.page.title()!r}", {"url": session.page.url})


@takes()
def reload(session: Session) -> Result:
    """Load the page again."""
    session.app.reload()
    session.journal.add("uiqa_app.reload()", paced=True)
    return Result("reloaded", {"url": session.page.url})


@takes()
def back(session: Session) -> Result:
    """Go back in the tab's history."""
    page = session.page
    session.app.back()
    session.journal.add("uiqa_app.back()", paced=True)
    return Result(f"back at {page.title()!r}", {"url": page.url})


@takes()
def forward(session: Session) -> Result:
    """Go forward in the tab's history."""
    page = session.page
    session.app.forward()
    session.journal.add("uiqa_app.forward()", paced=True)
    return Result(f"forward at {page.title()!r}", {"url": page.url})


@takes(
    argument("which", "a tab's number from 1, a user's name, `new` or `close`", nargs="?"),
    argument("more", "an address after `new`, or a tab after `close`", nargs="?"),
    argument("--as", "with `new`: a user with cookies of their own", dest="user", metavar="NAME"),
)
def tab(session: Session, which: str | None, more: str | None, user: str | None) -> Result:
    """List the tabs, go to one, open one or close one."""
    if (user is not None and which != "new") or (more and which not in ("new", "close")):
        raise UiqaError("use `tab [N|NAME]`, `tab new [URL] [--as NAME]` or `tab close [N|NAME]`")
    app, tabs = session.app, session.instance.tabs
    if which == "new":
        session.follow_tab()
        url = [session.instance.services.fill("the URL", more)] if more else []
        page = app.new_tab(*url, user=user)
        session.journal.arrive(page, call("uiqa_app.new_tab", *url, user=user), paced=True)
        session.pacer.rest()
    elif which == "close":
        session.follow_tab()
        named = [_named(more)] if more else []
        page = app.close_tab(*named)
        session.journal.arrive(page, call("uiqa_app.close_tab", *named), paced=True)
        session.pacer.rest()
    elif which is not None:
        app.switch_tab(_named(which))
    current, lines, listed = session.page, [], []
    for number, page in enumerate(tabs.pages, 1):
        name = tabs.user_of(page.context)
        listed.append(
            {"url": page.url, "current": page is current} | ({"user": name} if name else {})
        )
        lines.append(
            f"{'*' if page is current else ' '} {number} {page.url}{name and f' (as {name})'}"
        )
    return Result("\n".join(lines), {"tabs": listed})


def _named(tab: str) -> int | str:
    if tab.isdecimal() and not int(tab):
        raise UiqaError("tabs are counted from 1")
    return int(tab) if tab.isdecimal() else tab
