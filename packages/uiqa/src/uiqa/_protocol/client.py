"""Passing a command line to the daemon, and its output back.

Every step that an agent takes starts an interpreter and runs this, so it imports only modules
that are built in: argparse, json and pathlib together would double its time. The daemon parses.

    client -> daemon    (argv, cwd, environment); later the bytes of standard input, if asked
    daemon -> client    (1, text) or (2, text) to print, (0, None) to ask for input, and at the end
                        (-1, status), or (-2, message) if the command could not run

Each message is marshalled, after its length. Only this user can reach the socket.
"""

import _socket
import marshal
import os
import sys

LOCAL = ("bindings-check", "doctor", "down", "fixtures", "init", "logs", "seed", "status", "up")
"""The table's commands of the kind "local". Importing the table here would slow every step."""

INPUT, EXIT, ERROR = 0, -1, -2


def glance(argv: list[str]) -> tuple[str | None, str | None]:
    """Find the command and the value of `--name`, without a parser. A call for help has neither."""
    options = argv[: [*argv, "--"].index("--")]
    command = name = None
    words = iter(() if "-h" in options or "--help" in options else options)
    for word in words:
        if word == "--name":
            name = next(words, None)
        elif word.startswith("--name="):
            name = word.removeprefix("--name=")
        elif command is None and not word.startswith("-"):
            command = word
    return command, name


def project_folder() -> str:
    """The nearest folder that has a uiqa.toml or has been run from, or else this one."""
    folder = start = os.getcwd()
    while not (os.path.exists(f"{folder}/uiqa.toml") or os.path.isdir(f"{folder}/.uiqa/run")):
        if folder == (folder := os.path.dirname(folder)):
            return start
    return folder


def instance_name(given: str | None) -> str:
    return given or os.environ.get("UIQA_NAME") or "default"


def connect(instance: str) -> _socket.socket | None:
    """The socket is elsewhere, behind a link, since its path may have only about 100 bytes."""
    channel = _socket.socket(_socket.AF_UNIX)
    try:
        runtime = os.readlink(f"{instance}/runtime")
        if os.lstat(runtime).st_uid != os.getuid():  # A stranger has taken a dead run's name.
            raise PermissionError
        channel.connect(f"{runtime}/socket")
    except OSError:
        channel.close()
        return None
    return channel


def send(channel: _socket.socket, message: object) -> None:
    data = marshal.dumps(message, 4)  # type: ignore[arg-type]
    channel.sendall(len(data).to_bytes(4) + data)


def receive(channel: _socket.socket) -> object:
    return marshal.loads(_read(channel, int.from_bytes(_read(channel, 4))))


def _read(channel: _socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := channel.recv(size - len(data))):
            raise ConnectionResetError
        data += chunk
    return data


def write(stream: int, text: str) -> None:
    output = sys.stdout if stream == 1 else sys.stderr
    try:
        output.buffer.write(text.encode(errors="replace"))
        output.flush()
    except BrokenPipeError:  # As in `uiqa snapshot | head`. The step itself goes on.
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())


def forward(channel: _socket.socket, argv: list[str]) -> int | None:
    """Return the exit status, or None if the daemon ended first."""
    try:
        send(channel, (argv, os.getcwd(), dict(os.environ)))
        while True:
            match receive(channel):
                case (-1, int(status)):
                    return status
                case (-2, str(message)):
                    from uiqa._common.console import report

                    report("uiqa", argv, message)
                    return 2
                case (0, None):
                    send(channel, b"" if sys.stdin.isatty() else sys.stdin.buffer.read())
                case (int(stream), str(text)):
                    write(stream, text)
    except ConnectionError:
        return None
    finally:
        channel.close()
