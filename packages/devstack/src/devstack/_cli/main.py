"""The command line: its arguments, and turning mistakes into one message and an exit status."""

import argparse
import json
import sys
import traceback
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from devstack._assembly import Assembly
from devstack._engine.stack import Stack
from devstack._layers.imports import import_target, split_target
from devstack._layers.process.handle import ProcessError
from devstack._model.declarations import Layer
from devstack._model.errors import ConfigError, PlanError

_MANUAL = Path(__file__).parents[1] / ".agents/skills/devstack/SKILL.md"
_EPILOG = f"""\
examples:
  devstack up shop.stack:app --config shop.toml --host 0.0.0.0 --port 8000
  devstack up shop.stack:app --dev --reload
  devstack plan shop.stack:app --skip cache --mermaid

exit status: 0 fine, 1 a layer crashed or failed to close, 2 could not start
manual for agents: {_MANUAL}"""


class _UsageError(Exception):
    pass


_MISTAKES = (_UsageError, PlanError, ConfigError)
_SURROUNDINGS = (ImportError, OSError, ProcessError)
_PLUMBING = ("devstack", "asyncio", "concurrent", "contextlib", "importlib")


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    arguments = _parser().parse_args(argv)
    try:
        status: int = arguments.run(arguments, argv)
    except Exception as error:
        _print_error(error)
        return 2
    except KeyboardInterrupt:
        return 130
    return status


def _print_error(error: Exception) -> None:
    """Show a traceback from where the application's code begins. A mistake needs none."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _PLUMBING:
        trace = trace.tb_next
    if isinstance(error, _MISTAKES) or (trace is None and isinstance(error, _SURROUNDINGS)):
        print(f"devstack: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    elif trace is None and not isinstance(error, SyntaxError):
        traceback.print_exception(error)
    else:
        traceback.print_exception(type(error), error, trace)


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("target", type=_target, metavar="module:app", help="the assembly")
    common.add_argument("--config", type=Path, metavar="FILE", help="a TOML file")
    _add_names(common, "--skip", "leave out these layers, and all that need them")
    common.add_argument(
        "--driver",
        type=_driver,
        action="append",
        default=[],
        metavar="SLOT=NAME",
        help="choose a slot's driver, whatever the config says",
    )

    parser = argparse.ArgumentParser(
        prog="devstack",
        description="Boot or inspect the stack that an application declares.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"devstack {version('devstack')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            parents=[common],
            help=summary,
            description=summary,
            epilog=_EPILOG,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    up = command("up", "run the stack until SIGTERM or Ctrl-C")
    up.add_argument("--host", help="the address for the layer 'http'")
    up.add_argument("--port", type=_port, help="the port for the layer 'http'")
    up.add_argument("--dev", action="store_true", help="allow dev or skipped auth; print the token")
    up.add_argument("--reload", action="store_true", help="restart when code or config changes")
    up.add_argument("--reloaded-on", type=_port, default=0, help=argparse.SUPPRESS)
    up.set_defaults(run=_up, only=[])

    plan = command("plan", "show the order, drivers and skips, and start nothing")
    _add_names(plan, "--only", "keep only these layers and their needs")
    formats = plan.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--mermaid", action="store_true", help="print a Mermaid flowchart")
    plan.set_defaults(run=_plan)
    return parser


def _add_names(parser: argparse.ArgumentParser, flag: str, summary: str) -> None:
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar="LAYER", help=summary)


def _target(text: str) -> str:
    try:
        split_target(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _driver(text: str) -> tuple[str, str]:
    slot, _, name = text.partition("=")
    if not (slot and name):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form SLOT=NAME")
    return slot, name


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _plan(arguments: argparse.Namespace, argv: Sequence[str]) -> int:
    plan = _assemble(_load(arguments.target), arguments).plan
    if arguments.json:
        fields = ("name", "action", "needs", "driver", "why")
        steps = [{field: getattr(step, field) for field in fields} for step in plan.steps.values()]
        print(json.dumps({"layers": steps}, indent=2))
    else:
        print(plan.mermaid() if arguments.mermaid else plan)
    return 0


def _up(arguments: argparse.Namespace, argv: Sequence[str]) -> int:
    if arguments.reload and not arguments.reloaded_on:
        from devstack._cli.reload import run_reloading

        return run_reloading(argv, arguments.config)
    from devstack._cli.foreground import run

    stack = _assemble(_at_address(_load(arguments.target), arguments), arguments)
    if not arguments.dev:
        _require_production_auth(stack)
    return run(stack)


def _load(target: str) -> Assembly:
    sys.path.insert(0, str(Path.cwd()))
    try:
        assembly = import_target(target)
    except ImportError as error:
        # If it is something that the module imports in turn, the traceback is wanted.
        if not f"{split_target(target)[0]}.".startswith(f"{error.name}."):
            raise
        raise _UsageError(f"cannot import {target}: {error}") from None
    if not isinstance(assembly, Assembly):
        raise _UsageError(f"{target} is a {type(assembly).__name__}, not a devstack Assembly")
    return assembly


def _assemble(assembly: Assembly, arguments: argparse.Namespace) -> Stack:
    return assembly.assemble(
        None if arguments.config is None else assembly.load_config(arguments.config),
        skip=_split(arguments.skip),
        only=_split(arguments.only) or None,
        drivers=dict(arguments.driver),
    )


def _split(names: Sequence[str]) -> list[str]:
    return [name for listed in names for name in listed.split(",")]


def _at_address(assembly: Assembly, arguments: argparse.Namespace) -> Assembly:
    from devstack._layers.http.layer import Serve

    layer = assembly._declared.get("http")
    if not (isinstance(layer, Layer) and isinstance(layer.function, Serve)):
        if arguments.host is not None or arguments.port is not None:
            raise _UsageError("--host and --port need an http_server() layer named 'http'")
        return assembly
    moved = Assembly(extends=assembly)
    serve = layer.function.at(arguments.host, arguments.port, arguments.reloaded_on)
    moved.add(Layer("http", serve, **layer._options), replace=True)
    return moved


def _require_production_auth(stack: Stack) -> None:
    step = stack.plan.steps.get("auth")
    if step is not None and (step.action == "absent" or step.driver == "dev"):
        state = f"is absent ({step.why})" if step.why else "uses the dev driver"
        raise _UsageError(
            f"the auth layer {state}, which lets anyone in. Set auth.jwks_url in the config for "
            "production, or pass --dev on your own machine."
        )
