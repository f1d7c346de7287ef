"""What `up` and `status` tell of each layer: where it is, and how it is doing."""

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import Any

from devstack._common.ports import http_url
from devstack._engine.stack import Stack, lifecycle_of
from devstack._layers.http.server import HttpServer
from devstack._layers.process.handle import Process, minder_of, runner_of
from devstack._layers.process.program import MAIN
from devstack._model.health import Health


def values_of(stack: Stack) -> dict[str, Any]:
    """Return the values of the layers that have started."""
    seats = lifecycle_of(stack).supervisor.seats
    return {name: seat.value for name, seat in seats.items() if seat.value is not None}


def banner(stack: Stack) -> str:
    lines = [stack.describe(), ""]
    for name, value in values_of(stack).items():
        facts = _facts_of(value)
        if text := ", ".join([*_in_words(facts), *[f"log {facts['log']}"] * bool(facts["pid"])]):
            lines.append(f"{name}: {text}")
    return "\n".join([*lines, *(f"{what}: {text}" for what, text in credentials(stack).items())])


def report(
    stack: Stack, health: Mapping[str, Health], shown: Callable[[str], str]
) -> list[dict[str, Any]]:
    """`shown` masks a text, or leaves it as it is."""
    values = values_of(stack)
    layers = [
        {"name": name, "status": each.status, "detail": each.detail, **_facts_of(values.get(name))}
        for name, each in health.items()
    ]
    for layer in layers:
        layer |= {key: shown(text) for key in ("detail", "address") if (text := layer[key])}
        layer["summary"] = ", ".join(filter(None, [*_in_words(layer), layer["detail"]]))
    return layers


def credentials(stack: Stack) -> dict[str, str]:
    values = values_of(stack)
    if not getattr(values.get("auth"), "dev", False):
        return {}
    found = {"token": values["auth"].token}
    if isinstance(http := values.get("http"), HttpServer):
        found["sign in"] = http.sign_in_url
    return found


def _facts_of(value: object) -> dict[str, Any]:
    if not isinstance(value, Process):
        return {"address": _address(value), "ports": {}, "pid": None, "log": None, "restarts": 0}
    runner, minder = runner_of(value), minder_of(value)
    return {
        "address": _host_and_port(value.host, value.port) if MAIN in runner.ports else None,
        "ports": dict(value.ports),
        "pid": value.pid if runner.child.returncode is None else None,
        "log": str(value.log),
        "restarts": minder.restarts if minder else 0,
    }


def _in_words(facts: dict[str, Any]) -> list[str]:
    words = [
        facts["address"],
        *(f"{name} port {port}" for name, port in facts["ports"].items()),
        facts["pid"] and f"pid {facts['pid']}",
        facts["restarts"] and f"{facts['restarts']} restart{'s' * (facts['restarts'] > 1)}",
    ]
    return [word for word in words if word]


def _address(value: Any) -> str | None:
    """Find the address of any tool's object, by the names that most of them use."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str):
        return value if "://" in value and len(value.split()) == 1 else None
    with contextlib.suppress(Exception):  # A property can raise anything.
        if "://" in (url := str(value.url)):
            return url
    with contextlib.suppress(Exception):
        if isinstance(value.host, str) and isinstance(value.port, int):
            return _host_and_port(value.host, value.port)
    return None


def _host_and_port(host: str, port: int) -> str:
    return http_url(host, port).removeprefix("http://")
