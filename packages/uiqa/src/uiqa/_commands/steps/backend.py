"""The steps that concern events, data and processes. Each method is the command of its name."""

from dataclasses import asdict
from typing import Any

from uiqa._errors import UiqaError
from uiqa._instance.instance import App
from uiqa._promote.journal import Journal
from uiqa._promote.source import call
from uiqa._protocol.request import Caller, FindingsError, Result, from_json, plain, to_json
from uiqa._services.process import ending


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


class BackendSteps:
    def __init__(self, app: App, journal: Journal) -> None:
        self._app = app
        self._journal = journal

    def events(self, _: Caller, event: str, limit: int) -> Result:
        found = self._app.events.all(event)
        shown = found[-limit:]
        lines = [f"{each.number:>4} {each.source:<9} {each}" for each in shown]
        if omitted := len(found) - len(shown):
            lines.insert(0, f"... {omitted} earlier ones; --limit shows more")
        data = {"events": list(map(asdict, shown)), "omitted": omitted}
        return Result("\n".join(lines) or "(no events)", data, frozenset(e.number for e in found))

    def wait_event(
        self, _: Caller, event: str, match: list[str], count: int | None, timeout: float | None
    ) -> Result:
        arguments = [event, _match(match)] if match else [event]
        options = _given(count=count, timeout=timeout)
        found = self._app.events.wait(*arguments, **options)
        code = call("uiqa_events.wait", *arguments, **options)
        # Waiting for what the spec itself injected proves nothing.
        self._journal.add(code, acts=False, waits=True, asserts=not found.injected)
        return Result(f"ok: {found}", {"event": asdict(found)}, frozenset([found.number]))

    def emit(self, _: Caller, event: str, payload: str | None, via: str | None) -> Result:
        arguments = [event] if payload is None else [event, from_json("the payload", payload)]
        self._app.events.emit(*arguments, via=via)
        self._journal.add(call("uiqa_events.emit", *arguments, **_given(via=via)))
        return Result(f"emit: {event}")

    def call(self, _: Caller, method: str, arguments: list[str], timeout: float | None) -> Result:
        values = [from_json("an argument", argument) for argument in arguments]
        value = plain(self._app.call(method, *values, timeout=timeout))
        self._journal.add(call("uiqa_app.call", method, *values, **_given(timeout=timeout)))
        return Result(to_json(value, indent=2), {"value": value})

    def state(self, _: Caller, action: str, state: str | None) -> Result:
        if action == "list":
            names = list(self._app.state._saved())
            return Result("\n".join(names) or "(no states)", {"states": names})
        if state is None:
            raise UiqaError(f"name the state, as in `uiqa state {action} signed-in`")
        lines = [f"{action}d {state}"]
        if action == "save":
            self._app.state.save(state)
            self._journal.saved_states.add(state)
            if not self._app._data.exists:
                lines.append("That is the browser's state alone: there is no database to be found.")
        else:
            newer = self._app.state._restore(state)
            lines += [f"{file} is newer than that state, and was left as it is." for file in newer]
            if state not in self._journal.saved_states:
                self._journal.needed_states.add(state)
        self._journal.add(call(f"uiqa_state.{action}", state), acts=action == "restore")
        return Result("\n".join(lines), {"state": state})

    def sql(self, _: Caller, statement: str, params: list[str], database: str | None) -> Result:
        values = [from_json("a parameter", param) for param in params]
        table = self._app._data.query(statement, values, database)
        if not table["columns"] or not statement.lstrip().lower().startswith(("select", "pragma")):
            arguments = [statement, values] if values else [statement]
            code = call("uiqa_state.sql", *arguments, **_given(database=database))
            self._journal.add(code, acts=False)
        if not table["columns"]:
            return Result(f"rows changed: {table.get('changed', 0)}", table)
        rows = [table["columns"], *table["rows"]]
        return Result("\n".join("\t".join(map(_cell, row)) for row in rows), table)

    def exec(self, _: Caller, command: list[str], timeout: float | None) -> Result:
        done = self._app.run(command, **_given(timeout=timeout))
        data = {"output": done.stdout, "returncode": done.returncode}
        result = Result(done.stdout.removesuffix("\n"), data)
        if done.returncode:
            raise FindingsError(f"{command[0]} {ending(done.returncode)}", result)
        self._journal.add(
            call("uiqa_app.run", command, **_given(timeout=timeout)) + ".check_returncode()"
        )
        return result

    def restart(self, _: Caller, fresh: bool) -> Result:
        self._app.restart(fresh=fresh)
        if fresh:
            self._journal.begin()
        else:
            self._journal.add("uiqa_app.restart()")
        return Result(f"restarted at {self._app.url}", {"url": self._app.url})


def _cell(value: Any) -> str:
    if value is None:
        return "NULL"
    return value if isinstance(value, str) and value.isprintable() else to_json(value)


def _match(parts: list[str]) -> Any:
    """Either one JSON value, or any number of `path.to.key=value`."""
    if len(parts) == 1 and (parts[0].lstrip()[:1] in '{["' or "=" not in parts[0]):
        return from_json("--match", parts[0])
    match: dict[str, Any] = {}
    for part in parts:
        path, equals, value = part.partition("=")
        *parents, key = path.split(".")
        holder = match
        for parent in parents:
            holder = holder.setdefault(parent, {})
            if not isinstance(holder, dict):
                raise UiqaError(f"--match {part}: {parent} has been given a value already")
        if not equals:
            raise UiqaError(f"--match {part}: with several, each is KEY=VALUE")
        holder[key] = from_json("--match", value)
    return match
