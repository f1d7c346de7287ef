"""just. Which words are recipes depends on the parameters of those before them."""

import re

from skill_check._subjects.interface import Invocation, Runner, Word, split_options
from skill_check._subjects.runners.just.justfile import FILES, Justfile

_WITH_VALUE = {
    *("-f", "--justfile", "-d", "--working-directory", "-E", "--dotenv-path", "-F", "--set"),
    *("--dotenv-filename", "--dotenv-command", "--color", "--command-color", "--shell", "--jobs"),
    *("--shell-arg", "--tempdir", "--timestamp-format", "--ceiling", "--cygpath"),
}
_HARMLESS = {
    *("-n", "--dry-run", "-q", "--quiet", "-v", "--verbose", "-s", "--show", "--usage", "--yes"),
    *("--unstable", "--no-deps", "--no-dotenv", "--no-cache", "--one", "--explain", "--time"),
    *("--timestamp", "--highlight", "--no-highlight", "--clear-shell-args", "--"),
}
"""With any other option, such as `--list` or `--allow-missing`, no recipe has to exist."""


def _parse(_: str, arguments: list[Word]) -> list[Invocation]:
    file, previous = "", ""
    for option, word in split_options(arguments, _WITH_VALUE):
        if option and option not in _WITH_VALUE | _HARMLESS:
            break
        if word and option in ("-f", "--justfile"):
            file = word.text
        elif word and not option and previous != "--set" and not re.match(r"[\w:-]+=", word.text):
            folder, slash, name = word.text.rpartition("/")
            first = word._replace(text=name, column=word.column + len(folder + slash))
            words = [first, *arguments[arguments.index(word) + 1 :]]
            return [Invocation(words, folder, file, tuple(word.text for word in words))]
        previous = option
    return []


RUNNER = Runner(
    task_files=FILES,
    parse=_parse,
    load=Justfile,
    searches_upwards=True,
    other_files=re.compile(r"(?i)\.?justfile|.*\.just"),
    sample=re.compile(r"(?m)^\s*```+ ?just(file)?\n(.+\n|\n){0,20}?@?[\w-]+.*:.*\n[ \t]+\S"),
    is_also_a_word=True,
)
