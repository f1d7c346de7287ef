"""Every command, in the order of `uiqa --help`. The shell, `batch` and seeds all speak these.

A command is one function in a family's file. Its decorator has its grammar, its body is its action,
and what it adds to `session.journal` is the code that replays it in a promoted spec.

`uiqa status` imports every family just to parse its arguments. So a family imports Playwright, or
anything else that is slow, only inside a function.
"""

from uiqa._commands.local import lifecycle, project
from uiqa._commands.steps import acting, backend, events, looking, scripts
from uiqa._protocol.grammar import Grammar

COMMANDS = [
    project.init,
    lifecycle.up,
    lifecycle.down,
    backend.restart,
    lifecycle.status,
    lifecycle.logs,
    project.doctor,
    project.seed,
    project.fixtures,
    project.bindings_check,
    looking.snapshot,
    looking.screenshot,
    looking.audit,
    acting.goto,
    acting.reload,
    acting.tab,
    acting.click,
    acting.hover,
    acting.fill,
    acting.press,
    acting.select,
    acting.upload,
    acting.evaluate,
    acting.dialog,
    acting.viewport,
    looking.expect,
    events.list_events,
    events.wait_event,
    events.emit,
    events.call_page,
    backend.state,
    backend.sql,
    backend.execute,
    scripts.batch,
    scripts.mark,
    scripts.promote,
]
GRAMMAR = Grammar(COMMANDS)
