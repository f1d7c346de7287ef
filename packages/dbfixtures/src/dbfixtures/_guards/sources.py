"""Finding Python files, parsing them, and telling which module each one is."""

import ast
import os
import warnings
from pathlib import Path

__tracebackhide__ = True

_FOREIGN = ("__pycache__", "node_modules", "site-packages")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def python_files(tree: Path) -> list[Path]:
    if tree.is_file():
        return [tree]
    files = []
    root = tree.resolve()
    seen = {root, *root.parents}

    def is_new(folder: Path) -> bool:
        """A link is followed once, and only out of the tree, so no file is read twice."""
        real = folder.resolve()
        if folder.is_symlink() and (real in seen or real.is_relative_to(root)):
            return False
        seen.add(real)
        return True

    for parent, folders, names in os.walk(tree, onerror=_refuse, followlinks=True):
        ours = (Path(parent, name) for name in sorted(folders))
        folders[:] = [folder.name for folder in ours if not _is_foreign(folder) and is_new(folder)]
        files += [Path(parent, n) for n in names if n.endswith(".py") and not n.startswith(".")]
    if not files:
        raise ValueError(f"there are no Python files in {tree}, so nothing would be checked")
    return sorted(files)


def _refuse(error: OSError) -> None:
    raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None


def _is_foreign(folder: Path) -> bool:
    if folder.name.startswith(".") or folder.name in _FOREIGN:
        return True
    return any((folder / mark).exists() for mark in _ENVIRONMENT_MARKS)


def parse(file: Path) -> ast.Module:
    try:
        # Under "-W error", a warning about an escape sequence would become a SyntaxError.
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(file.read_bytes(), file)
    except OSError as error:
        raise ValueError(f"cannot read {file}: {error.strerror}") from None
    except SyntaxError as error:
        raise ValueError(f"{file}:{error.lineno or 1}: does not parse: {error.msg}") from None
    except ValueError as error:
        raise ValueError(f"{file}: does not parse: {error}") from None


def package_of(file: Path, looking_for: str) -> list[str]:
    """Return the parts of the name of the package that holds a file.

    Nothing on disk marks a namespace package, so a folder counts as one if it is named like the
    first part of ``looking_for``.
    """
    tops = [folder for folder in file.parents if not _is_package(folder.parent)]
    top = next((folder for folder in tops if folder.name == looking_for.partition(".")[0]), None)
    if top is None and _is_package(file.parent):
        top = tops[0]
    return list(file.parent.relative_to(top.parent).parts) if top else []


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()
