"""GNU make, read and never run. Even `make -n` and `make -pq` would execute a Makefile's code."""

import re

from skill_check._repository import Repository, join
from skill_check._subjects.interface import Invocation, Runner, Word, split_options
from skill_check._subjects.runners.make.makefile import Makefile

_WITH_VALUE = {
    *("-C", "--directory", "-f", "--file", "--makefile", "-I", "--include-dir", "-E", "--eval"),
    *("-o", "--old-file", "--assume-old", "-W", "--what-if", "--new-file", "--assume-new"),
}
_BUILDS_NOTHING = {"-v", "--version", "-h", "--help"}
_ASSIGNMENT = re.compile(r"([^=\s]+?)[:+?!]*=(.*)", re.S)
_GENERATOR = re.compile(
    r"(GNUm|M|m)akefile\.(am|in|PL|pre\.in)|configure(\.ac|\.in)?|Configure|CMakeLists\.txt"
    r"|extconf\.rb|config\.m4|premake\d\.lua|.*\.pro"
)


def _parse(_: str, arguments: list[Word]) -> list[Invocation]:
    goals, overrides, folder, files = [], [], "", []
    previous = ""
    for option, word in split_options(arguments, _WITH_VALUE):
        if option in _BUILDS_NOTHING or option in ("-E", "--eval"):
            return []
        if word is None:
            pass
        elif option in ("-C", "--directory"):
            folder = join(folder, word.text)
        elif option in ("-f", "--file", "--makefile"):
            files.append(word.text)
        elif not option and (assignment := _ASSIGNMENT.fullmatch(word.text)):
            overrides.append((assignment[1], assignment[2]))
        elif not option and not _is_a_count(previous, word.text):
            goals.append(word)
        previous = option
    detail = " ".join(goal.text for goal in goals), tuple(overrides), tuple(files[1:])
    return [Invocation(goals, folder, "".join(files[:1]), detail)]


def _is_a_count(option: str, text: str) -> bool:
    """These options take the next word only if it is a number."""
    counts = ("-j", "--jobs", "-l", "--load-average", "--max-load")
    return option in counts and bool(re.fullmatch(r"[\d.]+|[NnX]", text))


def _generator(repository: Repository, folder: str) -> str | None:
    present = repository.names_in(folder)
    names = sorted(filter(_GENERATOR.fullmatch, present), key=lambda n: ("akefile" not in n, n))
    if "Makefile" in present:  # Then a configure script writes only settings for it.
        names = [name for name in names if not name.lower().startswith("configure")]
    return join(folder, names[0]) if names else None


RUNNER = Runner(
    task_files=("GNUmakefile", "makefile", "Makefile"),
    parse=_parse,
    load=Makefile,
    generator=_generator,
    other_files=re.compile(r"(?i)(gnu)?makefile(?!.*\.(md|go|py|rst|txt)$).*|.*\.(mk|mak|make)"),
)
