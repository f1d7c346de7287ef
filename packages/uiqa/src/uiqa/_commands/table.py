"""Every command, in the order of `uiqa --help`. The shell, `batch` and seeds all speak these.

A command is one line here, and one function in a family's file. That function's decorator has its
arguments, its docstring is its help, and what it adds to `session.journal` replays it in a spec.

`uiqa status` imports every family just to parse its arguments. So a family imports Playwright, or
anything else that is slow, only inside a function.
"""

from uiqa._commands.local import lifecycle, project
from uiqa._commands.steps import (
    acting,
    backend,
    events,
    gestures,
    looking,
    navigating,
    network,
    observing,
    python,
    scripts,
)
from uiqa._protocol.command import Command
from uiqa._protocol.grammar import Grammar

COMMANDS = [
    Command("init -- npm run dev -- --port {port}", project.init, "local"),
    Command("up -- python -m myapp --port {port}", lifecycle.up, "local"),
    Command("down", lifecycle.down, "local"),
    Command("restart", backend.restart, waits_for="process"),
    Command("status", lifecycle.status, "local"),
    Command("logs api --lines 200", lifecycle.logs, "local"),
    Command("doctor", project.doctor, "local"),
    Command("seed library", project.seed, "local"),
    Command("fixtures library", project.fixtures, "local"),
    Command("bindings-check", project.bindings_check, "local"),
    Command("snapshot e12 --depth 3", looking.snapshot, prints_data=True),
    Command("find 'Blue Train'", looking.find, prints_data=True),
    Command("screenshot home.png", looking.screenshot, prints_data=True),
    Command("audit", looking.audit),
    Command("goto /settings", navigating.goto, settles=True, waits_for="load"),
    Command("reload", navigating.reload, settles=True, waits_for="load"),
    Command("back", navigating.back, settles=True, waits_for="load"),
    Command("forward", navigating.forward, settles=True, waits_for="load"),
    Command("tab new /inbox --as bob", navigating.tab, waits_for="load"),
    Command("click e7", acting.click, settles=True),
    Command("hover e7", acting.hover, settles=True),
    Command("fill e5 --env PASSWORD", acting.fill, settles=True),
    Command("type e5 'and more'", gestures.type_text, settles=True),
    Command("press e5 Enter", acting.press, settles=True),
    Command("select e9 Large", acting.select, settles=True),
    Command("upload e4 cover.png", acting.upload, settles=True),
    Command("drag e4 e9", gestures.drag, settles=True),
    Command("scroll e3 --to 'text=Row 500'", gestures.scroll, settles=True),
    Command(
        "run 'page.get_by_label(\"Terms\").check()'", python.run, settles=True, prints_data=True
    ),
    Command("eval document.title", acting.evaluate, settles=True, prints_data=True),
    Command("dialog accept", acting.dialog),
    Command("viewport 390x844", acting.viewport),
    Command("route '/api/*' --status 503", network.route),
    Command("unroute '/api/*'", network.unroute),
    Command("offline on", network.offline, settles=True),
    Command('expect "text=31 tracks"', looking.expect),
    Command("requests 12", observing.requests, prints_data=True),
    Command("console --level warning", observing.console, prints_data=True),
    Command("events 'scan.*'", events.list_events, prints_data=True),
    Command("wait-event saved --match id=7", events.wait_event, waits_for="event"),
    Command("""emit saved '{"id": 7}'""", events.emit, settles=True),
    Command("call api.add 2 3", events.call_page, settles=True, prints_data=True),
    Command("state save signed-in", backend.state, waits_for="process"),
    Command(
        "sql 'SELECT * FROM tracks WHERE id = ?' 7",
        backend.sql,
        prints_data=True,
        waits_for="process",
    ),
    Command(
        "exec -- cp song.mp3 {home}/music",
        backend.execute,
        settles=True,
        prints_data=True,
        waits_for="process",
    ),
    Command("batch 'click e7' 'expect text=Done'", scripts.batch, "script"),
    Command("mark", scripts.mark),
    Command("steps --drop 3", scripts.list_steps),
    Command("promote tests/e2e/test_scan.py", scripts.promote, waits_for="process"),
]
GRAMMAR = Grammar(COMMANDS)
