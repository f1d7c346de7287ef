"""Telling a Python program, whose reads can be watched, from any other."""

import os
import re
import shlex
import shutil

_SHELL_SYNTAX = re.compile(r"[;&|<>`$*?(){}\n]")
_PYTHON = re.compile(r"(python|pypy)[\d.]*[a-z]?")
# pip and uv start a script through sh if the interpreter's path is long or has a space in it.
_PYTHON_SCRIPT = re.compile(rb"#!(?:[^\n]*python|/bin/sh\n'''exec' [^\n]*python)")


class Launch:
    """A child process. Its command is a list of words, or a line for a shell."""

    def __init__(self, command: str | list[str], folder: str) -> None:
        self._folder = folder
        self._through_shell = isinstance(command, str) and bool(_SHELL_SYNTAX.search(command))
        try:
            self._words = shlex.split(command) if isinstance(command, str) else command
        except ValueError:
            self._words, self._through_shell = [], True
        self.program = self._words[0] if self._words else "sh"
        self.name = "sh" if self._through_shell else os.path.basename(self.program)

    @property
    def file(self) -> str | None:
        """Its program, or None if there is none, so that nothing ran."""
        if os.sep in self.program:
            return shutil.which(os.path.normpath(os.path.join(self._folder, self.program)))
        return shutil.which(self.program)

    def is_python(self) -> bool:
        """A shell script that ends by running Python is not: it may have run anything before."""
        if self._through_shell:
            return False
        try:
            with open(self.file or "", "rb") as program:
                start = program.read(4096)
        except OSError:  # It was found on a PATH of the child's own.
            return True
        if start.startswith(b"#!"):
            return bool(_PYTHON_SCRIPT.match(start))
        return bool(_PYTHON.fullmatch(self.name))

    def files_named(self) -> list[str]:
        """List the files in its arguments, as in ``psql --file=schema.sql``."""
        words = (word.rpartition("=")[2] for word in self._words[1:])
        paths = (os.path.normpath(os.path.join(self._folder, word)) for word in words)
        return list(filter(os.path.isfile, paths))
