"""Declare an application's stack once; production and every test open that one declaration."""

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
    "job",
    "jwt_auth",
    "process",
    "resource",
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
    from devstack._layers.process.errors import ProcessError
    from devstack._layers.process.handle import Process
    from devstack._layers.process.job import job
    from devstack._layers.process.layer import process
    from devstack._layers.process.ready import Ready
    from devstack._layers.resource import resource
    from devstack._layers.scratch import scratch_dir
    from devstack._model.declarations import Layer, Slot
    from devstack._model.errors import ConfigError, DevstackError, PlanError
    from devstack._model.health import Health
    from devstack._model.plan import Plan, Step
else:

    def __getattr__(name: str) -> object:
        from devstack._common.exports import load

        return load(globals(), name)

    def __dir__() -> list[str]:
        return __all__
