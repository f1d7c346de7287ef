"""The scripts in package.json, as bun runs them.

`bun run build` and `bun build` differ, since bun's own commands come first. After a script, bun
tries a source file and then a dependency's program, and `bun run` tries the PATH as well.
"""

import re

from skill_check._subjects.interface import Invocation, Word, split_options
from skill_check._subjects.runners import npm
from skill_check._subjects.runners._names import names

_BUILT_IN = names(
    "a add audit build c ci completions create discord exec feedback help i info init install link"
    " list outdated patch patch-commit pm publish remove repl rm test uninstall unlink update"
    " upgrade whoami why x"
)
_WITH_VALUE = names("--cwd -F --filter --env-file -r --preload --elide-lines --shell -d --define")
_FLAGS = names(
    "-b --bun --silent --watch --hot --smol --no-clear-screen --no-install --no-env-file"
    " --workspaces --parallel --sequential --no-exit-on-error --inspect --inspect-brk"
)
_ON_PATH = names("bash bun bunx cargo docker git make node npm npx python python3 sh")
_SCRIPT = re.compile(r"[A-Za-z_][\w-]*(:[\w.:/-]+)?")
"""A name with a dot or a slash before any colon is a file's."""


def _parse(_: str, arguments: list[Word]) -> list[Invocation]:
    folder, filters, is_run, runs_several = "", [], False, False
    scripts: list[Word] = []
    for option, word in split_options(arguments, _WITH_VALUE):
        if scripts and (option or not runs_several):
            break  # The rest is for the script.
        if word is None:
            if option not in _FLAGS:
                return []  # It is `--if-present` or `--eval`, or the next word may be its value.
            filters += ["*"] if option == "--workspaces" else []
            runs_several |= option in ("--parallel", "--sequential")
        elif option == "--cwd":
            folder = word.text
        elif option in ("-F", "--filter"):
            filters.append(word.text)
        elif option:
            pass
        elif word.text == "run" and not is_run:
            is_run = True
        elif word.text in _BUILT_IN and not is_run:
            return []
        else:
            scripts.append(word)
    scripts = [w for w in scripts if _SCRIPT.fullmatch(w.text) and w.text not in _ON_PATH]
    request = npm.Request(tuple(filters), not filters, says_run=is_run, runs_files=not filters)
    return [Invocation(scripts, folder, detail=request, is_aimed=bool(filters))]


RUNNER = npm.RUNNER._replace(
    parse=_parse, sample=re.compile(r'"scripts": *\{|\bbun (create|init)\b|\bbunx create-')
)
