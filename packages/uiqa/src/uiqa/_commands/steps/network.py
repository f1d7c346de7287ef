"""The steps that make the page's network fail, lag or answer otherwise."""

from typing import Any

from uiqa._driver.session import Session
from uiqa._errors import CheckError, UiqaError
from uiqa._files import read_text
from uiqa._promote.source import call
from uiqa._protocol.command import argument, flag, number, seconds, takes
from uiqa._protocol.results import Result


@takes(
    argument("pattern", "a path or a URL, in which * is any text. Without it, list", nargs="?"),
    argument("--status", "answer with this status", type=int, metavar="N"),
    argument("--body", "answer with this text"),
    argument("--body-file", "answer with the text of this file", metavar="FILE"),
    argument("--content-type", "by default JSON or plain text, as the body is", metavar="TYPE"),
    argument("--delay", "hold each request so long first", type=seconds, metavar="SECONDS"),
    flag("--abort", "fail as a broken connection does"),
    argument("--method", "only requests of this method"),
    number("--times", "only so many requests"),
)
def route(session: Session, pattern: str | None, body_file: str | None, **options: Any) -> Result:
    """Answer, delay or abort requests in the server's place."""
    if body_file is not None:
        if options["body"] is not None:
            raise UiqaError("give --body or --body-file, not both")
        options["body"] = read_text(session.caller.cwd / body_file)
    network = session.instance.tabs.network
    if pattern is not None:
        session.app.route(pattern := _filled(session, pattern), **options)
        rule = network.rules[-1]
        session.journal.add(call("uiqa_app.route", pattern, **rule.options), acts=False)
        return Result(f"route: {rule}", {"route": {"pattern": pattern, **rule.options}})
    if any(each is not None and each is not False for each in options.values()):
        raise UiqaError("say which requests, as in `uiqa route '/api/*' --status 503`")
    session.instance.tabs.pause(0)
    lines = [f"{rule} (requests so far: {rule.hits})" for rule in network.rules]
    routes = [
        {"pattern": each.pattern, **each.options, "hits": each.hits} for each in network.rules
    ]
    text = "\n".join(lines + ["offline"] * network.is_offline) or "(no routes)"
    return Result(text, {"routes": routes, "offline": network.is_offline})


@takes(argument("pattern", "as `route` was given it; by default, all", nargs="?"))
def unroute(session: Session, pattern: str | None) -> Result:
    """Let requests reach the server again."""
    network = session.instance.tabs.network
    if not (before := list(network.rules)):
        raise CheckError("there are no routes")
    patterns = [] if pattern is None else [_filled(session, pattern)]
    session.app.unroute(*patterns)
    session.journal.add(call("uiqa_app.unroute", *patterns), acts=False)
    gone = [rule for rule in before if rule not in network.rules]
    lines = [f"removed: {rule} (requests: {rule.hits})" for rule in gone]
    return Result("\n".join(lines), {"removed": [rule.pattern for rule in gone]})


@takes(argument("switch", "by default, on", nargs="?", choices=["on", "off"], default="on"))
def offline(session: Session, switch: str) -> Result:
    """Cut the page off from the network, or connect it again."""
    is_on = switch == "on"
    was_so = session.instance.tabs.network.is_offline == is_on
    session.app.offline(is_on)
    session.journal.add(call("uiqa_app.offline", *[] if is_on else [False]), paced=True)
    text = f"{'offline' if is_on else 'online'}{', as it was already' * was_so}"
    return Result(text, {"offline": is_on})


def _filled(session: Session, pattern: str) -> str:
    return session.instance.services.fill("the pattern", pattern)
