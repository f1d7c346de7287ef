"""Declare an application's stack once; production and every test open that one declaration."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Assembly",
    "Auth",
    "AuthConfig",
    "AuthError",
    "ConfigError",
    "DevstackError",
    "Health",
    "HttpServer",
    "Identity",
    "Layer",
    "LayerDecorator",
    "Outage",
    "Plan",
    "PlanError",
    "Process",
    "ProcessError",
    "Ready",
    "Slot",
    "Stack",
    "Step",
    "current_identity",
    "environment",
    "http_server",
    "jwt_auth",
    "process",
    "scratch_dir",
]

if TYPE_CHECKING:
    from devstack._assembly import Assembly, LayerDecorator
    from devstack._engine.stack import Outage, Stack
    from devstack._layers.auth.layer import jwt_auth
    from devstack._layers.auth.settings import AuthConfig
    from devstack._layers.environment import environment
    from devstack._layers.http.layer import http_server
    from devstack._layers.http.server import HttpServer
    from devstack._layers.identity import Auth, AuthError, Identity, current_identity
    from devstack._layers.process.handle import Process
    from devstack._layers.process.layer import process
    from devstack._layers.process.ready import Ready
    from devstack._layers.process.runner import ProcessError
    from devstack._layers.scratch import scratch_dir
    from devstack._model.declarations import Layer, Slot
    from devstack._model.errors import ConfigError, DevstackError, PlanError
    from devstack._model.health import Health
    from devstack._model.plan import Plan, Step
else:
    # pytest imports this package in every run, for the plugin. Names load on first use, so that
    # a run which needs no stack pays for neither asyncio nor uvicorn.
    _MODULES = {
        "Assembly": "_assembly",
        "Auth": "_layers.identity",
        "AuthConfig": "_layers.auth.settings",
        "AuthError": "_layers.identity",
        "ConfigError": "_model.errors",
        "DevstackError": "_model.errors",
        "Health": "_model.health",
        "HttpServer": "_layers.http.server",
        "Identity": "_layers.identity",
        "Layer": "_model.declarations",
        "LayerDecorator": "_assembly",
        "Outage": "_engine.stack",
        "Plan": "_model.plan",
        "PlanError": "_model.errors",
        "Process": "_layers.process.handle",
        "ProcessError": "_layers.process.runner",
        "Ready": "_layers.process.ready",
        "Slot": "_model.declarations",
        "Stack": "_engine.stack",
        "Step": "_model.plan",
        "current_identity": "_layers.identity",
        "environment": "_layers.environment",
        "http_server": "_layers.http.layer",
        "jwt_auth": "_layers.auth.layer",
        "process": "_layers.process.layer",
        "scratch_dir": "_layers.scratch",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
