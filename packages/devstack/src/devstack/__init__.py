"""Declare an application's stack once; production and every test open that one declaration."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "Assembly",
    "Auth",
    "AuthConfig",
    "AuthError",
    "ConfigError",
    "Health",
    "HttpServer",
    "Identity",
    "Layer",
    "Plan",
    "PlanError",
    "Process",
    "ProcessError",
    "Ready",
    "Slot",
    "Stack",
    "current_identity",
    "environment",
    "http_server",
    "jwt_auth",
    "process",
    "scratch_dir",
]

if TYPE_CHECKING:
    from devstack._assembly import Assembly
    from devstack._auth.identity import Auth, AuthError, Identity, current_identity
    from devstack._auth.layer import jwt_auth
    from devstack._auth.settings import AuthConfig
    from devstack._declarations import Layer, Slot
    from devstack._environment import environment
    from devstack._errors import ConfigError, PlanError
    from devstack._health import Health
    from devstack._http.layer import http_server
    from devstack._http.server import HttpServer
    from devstack._plan import Plan
    from devstack._process.handle import Process, ProcessError
    from devstack._process.layer import process
    from devstack._process.ready import Ready
    from devstack._scratch import scratch_dir
    from devstack._stack import Stack
else:
    # pytest imports this package in every run, for the plugin. Names load on first use, so that
    # a run which needs no stack pays for neither asyncio nor uvicorn.
    _MODULES = {
        "Assembly": "_assembly",
        "Auth": "_auth.identity",
        "AuthConfig": "_auth.settings",
        "AuthError": "_auth.identity",
        "ConfigError": "_errors",
        "Health": "_health",
        "HttpServer": "_http.server",
        "Identity": "_auth.identity",
        "Layer": "_declarations",
        "Plan": "_plan",
        "PlanError": "_errors",
        "Process": "_process.handle",
        "ProcessError": "_process.handle",
        "Ready": "_process.ready",
        "Slot": "_declarations",
        "Stack": "_stack",
        "current_identity": "_auth.identity",
        "environment": "_environment",
        "http_server": "_http.layer",
        "jwt_auth": "_auth.layer",
        "process": "_process.layer",
        "scratch_dir": "_scratch",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
