"""`devstack up`. What is slow to import is imported late, as every command loads this module."""

import argparse
from collections.abc import Sequence

from devstack._assembly import Assembly, declared_in
from devstack._cli import target
from devstack._engine.stack import Stack
from devstack._model.declarations import Layer, recipe_of

SUMMARY = "run the stack until SIGTERM or Ctrl-C"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target.add_arguments(parser)
    add = parser.add_argument
    add("--host", help="the address for the layer 'http'")
    add("--port", type=_port, help="the port for the layer 'http'")
    add("--dev", action="store_true", help="allow dev or skipped auth; print the token")
    add("--reload", action="store_true", help="restart when code or config changes")
    add("--reloaded-on", type=_port, default=0, help=argparse.SUPPRESS)
    parser.set_defaults(only=[])


def run(arguments: argparse.Namespace, argv: Sequence[str]) -> int:
    if arguments.reload and not arguments.reloaded_on:
        from devstack._cli.reload import run_reloading

        return run_reloading(argv, arguments.config)
    from devstack._cli import foreground

    stack = target.assemble(_at_address(target.load(arguments.target), arguments), arguments)
    if not arguments.dev:
        _require_production_auth(stack)
    return foreground.run(stack)


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _at_address(assembly: Assembly, arguments: argparse.Namespace) -> Assembly:
    from devstack._layers.http.layer import Serve

    layer = declared_in(assembly).get("http")
    if not (isinstance(layer, Layer) and isinstance(layer.function, Serve)):
        if arguments.host is not None or arguments.port is not None:
            raise target.UsageError("--host and --port need an http_server() layer named 'http'")
        return assembly
    moved = Assembly(extends=assembly)
    serve = layer.function.at(arguments.host, arguments.port, arguments.reloaded_on)
    moved.add(Layer("http", serve, **recipe_of(layer).options), replace=True)
    return moved


def _require_production_auth(stack: Stack) -> None:
    step = stack.plan.steps.get("auth")
    if step is not None and (step.action == "absent" or step.driver == "dev"):
        state = f"is absent ({step.why})" if step.why else "uses the dev driver"
        raise target.UsageError(
            f"the auth layer {state}, which lets anyone in. Set auth.jwks_url in the config for "
            "production, or pass --dev on your own machine."
        )
