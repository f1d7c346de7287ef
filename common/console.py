"""How every tool's command ends, reports an error and decides on colour.

    0     fine
    1     the check failed
    2     it could not run, whether through the user's mistake or a fault of ours
    130   Ctrl-C
    141   the reader of its output has gone, as under `| head`

An error is one message on standard error. With `--json` it is also an object on standard output,
so that a program always has JSON to read. This module imports only what is built in, since every
command pays for it.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence


class UsageError(Exception):
    """A mistake that the parser has found. `run` reports it in the way that argparse does."""

    def __init__(self, command: str, problem: str, usage: str) -> None:
        super().__init__(f"{problem}\n{usage.strip()}")
        self.report = f"{usage}{command}: error: {problem}"


def run(
    tool: str,
    argv: "Sequence[str]",
    command: "Callable[[], int]",
    mistakes: tuple[type[Exception], ...] = (),
) -> int:
    """Return a command's exit status. Only an error that is not in `mistakes` gets a traceback."""
    try:
        status = command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except UsageError as error:
        _tell_programs(argv, str(error))
        print(error.report, file=sys.stderr)
        raise SystemExit(2) from None
    except Exception as error:
        if isinstance(error, BrokenPipeError) and _reader_has_gone():
            _discard_output()
            return 141
        if not isinstance(error, mistakes):
            import traceback

            traceback.print_exception(error)
        report(tool, argv, "\n".join([str(error) or repr(error), *getattr(error, "__notes__", ())]))
        return 2
    return status


def report(tool: str, argv: "Sequence[str]", message: str) -> None:
    """Say why a command failed."""
    _tell_programs(argv, message)
    print(f"{tool}: {message}", file=sys.stderr)


def _tell_programs(argv: "Sequence[str]", message: str) -> None:
    if wants_json(argv):
        import json

        try:
            print(json.dumps({"ok": False, "error": message}), flush=True)
        except BrokenPipeError:
            _discard_output()


def _discard_output() -> None:
    """Or Python would complain at exit, of what is still in the buffer."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def wants_json(argv: "Sequence[str]") -> bool:
    """Tell without a parser, as the error may be that the arguments cannot be parsed."""
    options = [*argv, "--"]
    options = options[: options.index("--") + 1]
    pairs = zip(options, options[1:], strict=False)  # noqa: RUF007
    return "--json" in options or "--format=json" in options or ("--format", "json") in pairs


def wants_colour() -> bool:
    """Whether standard output is a terminal that shows colour, and NO_COLOR does not forbid it."""
    environment = os.environ
    return (
        sys.stdout.isatty()
        and not environment.get("NO_COLOR")
        and environment.get("TERM") != "dumb"
    )


def _reader_has_gone() -> bool:
    """Tell our own output from a socket that broke, which is an error like any other."""
    import select

    poll = select.poll()
    poll.register(1, select.POLLOUT)
    return any(events & (select.POLLERR | select.POLLHUP) for _, events in poll.poll(0))
