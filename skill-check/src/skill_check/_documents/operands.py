"""The scripts, modules, tests and other paths on a command line."""

import re
from collections.abc import Iterator

from skill_check._documents.commands import Command
from skill_check._documents.names import has_extension, is_a_script, path_in
from skill_check._subjects.interface import Word
from skill_check._subjects.mention import Mention, Role

_PYTHON = re.compile(r"python[\d.]*|py|pypy3?|uv|coverage")
_INTERPRETERS = {
    *("bash", "sh", "zsh", "source", ".", "node", "tsx", "ts-node", "vite-node", "deno", "bun"),
    *("ruby", "perl", "php", "pwsh", "powershell", "lua", "go", "streamlit"),
}
_TEST_RUNNERS = {"unittest", "pytest", "py.test", "jest", "vitest", "mocha", "rspec", "bats"}
_HAVE_A_TEST_COMMAND = {"go", "bun", "deno", "playwright", "npm", "pnpm", "yarn", "rails"}
_SERVERS = {"uvicorn", "gunicorn", "hypercorn", "daphne", "granian"}
_READERS = {"cat", "less", "head", "tail", "chmod", "ruff", "mypy", "black"}
_NAME_NO_PATHS = {
    *("git", "gh", "mkdir", "touch", "rm", "echo", "printf", "curl", "wget", "brew", "sed", "ssh"),
    *("export", "ollama", "scp", "tar", "unzip", "test", "[", "jq"),
}
"""Their arguments are branches, text, other machines' files, or files that they make."""
_MOVES = {"-C", "--directory", "--dir", "--prefix", "--cwd"}
_READS = {"-r", "--requirement", "-f", "--file", "--config", "--script"}
_WRITES = re.compile(r"-o|-t|--(out|dest|save|log|report|junit|html|basetemp|ignore|exclude).*")
_TAKES_A_VALUE = re.compile(r"-[XWp]|--(with|group|extra|python|package|env-file)")
_PROGRAM = re.compile(r"[a-z.][\w./+-]*")
"""A line that begins in any other way is output or prose."""
_FOLDER = re.compile(r"\w[\w-]*")
_UNITTEST_NAME = re.compile(r"([a-z_]\w*(?:\.(?!py$)[a-z_]\w*)+)(\.[A-Z]\w*(?:\.\w+)?)?")
_MODULE = re.compile(r"[A-Za-z_]\w*(\.\w+)*")


def operands(command: Command, *, is_a_runner: bool) -> Iterator[Mention]:
    program, words = command.program, command.arguments
    texts = [word.text for word in words]
    yield from _program_itself(command)
    if program == "unittest":
        yield from _unittest_names(command)
    if _PYTHON.fullmatch(program) or program in _SERVERS:
        yield from _modules(command)
    if command.is_wrapper or program in _NAME_NO_PATHS or not _PROGRAM.fullmatch(program):
        return
    if program in ("cd", "pushd"):
        yield from _folders(command, words[:1])
        return
    if is_a_runner:
        pairs = zip(texts, words[1:], strict=False)
        yield from _folders(command, [word for option, word in pairs if option in _MOVES][:1])
    is_test = program in _TEST_RUNNERS or (program in _HAVE_A_TEST_COMMAND and "test" in texts[:2])
    if program == "go" and is_test:
        yield from _go_tests(command)
    elif program in ("tox", "nox") and "--" in texts:  # They hand the rest to pytest.
        yield from _arguments(command, words[texts.index("--") :], is_test=True)
    elif is_test or program in _INTERPRETERS or not is_a_runner:  # A runner's words are targets.
        yield from _arguments(command, words, is_test=is_test)


def _program_itself(command: Command) -> Iterator[Mention]:
    """A line that begins with a path may run it, or may only list it."""
    path = path_in(command.name.text)
    has_options = any(word.text.startswith("-") for word in command.arguments[:1])
    is_run = command.is_wrapped or has_options or re.match(r"\./|.*/.*\.sh$", path)
    if is_run and is_a_script(path):
        yield _mention(command, Role.SCRIPT, command.name, path)
    elif "/" in path:
        yield _mention(command, Role.ARGUMENT, command.name, path)


def _arguments(command: Command, words: list[Word], *, is_test: bool) -> Iterator[Mention]:
    program = command.program
    runs_a_script = program in _INTERPRETERS or bool(_PYTHON.fullmatch(program))
    words = [part for word in words for part in _option_and_value(word)]
    for previous, word in zip(["", *(word.text for word in words)], words, strict=False):
        if not (path := path_in(word.text)) or _WRITES.fullmatch(previous):
            continue
        is_copied = program == "cp" and word is not words[-1]
        if is_test and previous not in ("-k", "-m"):
            yield _test(command, word, path)
        elif runs_a_script and is_a_script(path):
            yield _mention(command, Role.SCRIPT, word, path)
        elif program in _READERS or previous in _READS or is_copied:
            yield _mention(command, Role.INPUT, word, path)
        elif "/" in path and program not in ("cp", "mv", "ln"):
            yield _mention(command, Role.ARGUMENT, word, path)
        runs_a_script = False


def _folders(command: Command, words: list[Word]) -> Iterator[Mention]:
    for word in words:
        path = word.text if _FOLDER.fullmatch(word.text) else path_in(word.text)
        if path and path.rstrip("/") not in command.place.cloned:
            yield _mention(command, Role.INPUT, word, path)


def _option_and_value(word: Word) -> list[Word]:
    """Split `--config=ci.toml` in two."""
    option, equals, value = word.text.partition("=")
    if not (equals and option.startswith("--")) or word.end - word.column != len(word.text):
        return [word]
    return [word._replace(text=option), Word(value, word.line, word.column + len(option) + 1)]


def _mention(command: Command, role: Role, word: Word, path: str, part: str = "") -> Mention:
    return Mention(
        role, path, path, word.line, word.column, command.place, part, command=command.text
    )


def _test(command: Command, word: Word, path: str) -> Mention:
    part = word.text[len(path) :]
    is_named = has_extension(path) or path.endswith("/") or path.startswith("./") or "test" in path
    role = Role.TEST if is_named else Role.ARGUMENT
    return _mention(command, role, word, path, part if part.startswith("::") else "")


def _go_tests(command: Command) -> Iterator[Mention]:
    """The pattern after `-run` or `-bench` is judged with the one package, or else with all."""
    patterns = re.findall(r""" (-run|-bench)[ =]['"]?(\^?\w[^\s'"]*)""", command.text)
    part = " {} {}".format(*patterns[-1]) if patterns else ""
    words = (word for word in command.arguments if word.text.startswith("./"))
    packages = [(word, path) for word in words if (path := path_in(word.text))]
    for word, path in packages:
        yield _mention(command, Role.TEST, word, path, "" if packages[1:] else part)
    if part and not packages:
        yield _mention(command, Role.TEST, command.name, ".", part)._replace(written="")


def _unittest_names(command: Command) -> Iterator[Mention]:
    """Find `tests.test_cart.TestCart.test_add`, in which the class has the first capital."""
    for word in command.arguments:
        if found := _UNITTEST_NAME.fullmatch(word.text):
            module, part = found[1], (found[2] or "").replace(".", "::")
            mention = _mention(command, Role.MODULE, word, module.replace(".", "/"), part)
            yield mention._replace(written=module)


def _modules(command: Command) -> Iterator[Mention]:
    """Find the module after `python -m`, or the one in `uvicorn shop.api:app`."""
    previous = ""
    for word in command.arguments:
        name, colon, _ = word.text.partition(":")
        is_module = bool(colon) if command.program in _SERVERS else previous in ("-m", "--module")
        if is_module and _MODULE.fullmatch(name):
            mention = _mention(command, Role.MODULE, word, name.replace(".", "/"))
            yield mention._replace(written=name)
            return
        is_an_option = re.match(r"-|run$", word.text) or _TAKES_A_VALUE.fullmatch(previous)
        if command.program not in _SERVERS and not is_an_option:
            return  # What follows is for the script or the program.
        previous = word.text
