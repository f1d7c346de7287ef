"""`uv run NAME`, against the entry points of the project and of its workspace.

The name may also be a dependency's program, or any program on the PATH. Only an installation would
list those, so a name is surely missing only if it looks like one of the project's own.
"""

import contextlib
import functools
import glob
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from skill_check._findings import Verdict
from skill_check._repository import Repository, UnreadableError, ancestors, join, parent
from skill_check._subjects.interface import (
    NOT_A_TARGET,
    Answer,
    Definition,
    Invocation,
    Runner,
    Word,
    split_options,
)
from skill_check._subjects.runners._names import USUAL_TASKS, is_near, names
from skill_check._subjects.runners._tables import TomlFile, strings

_WITH_VALUE = names(
    "--allow-insecure-host --cache-dir --color --config-file -C --config-setting --default-index"
    " --config-settings-package --directory --env-file --exclude-newer --exclude-newer-package"
    " --extra --extra-index-url -f --find-links --fork-strategy --group --index --index-strategy"
    " -i --index-url --keyring-provider --link-mode --no-binary-package --no-build-package"
    " --no-build-isolation-package --no-editable-package --no-extra --no-group --only-group"
    " --no-sources-package --package --prerelease --prerelease-package --project -p --python"
    " --python-platform --python-preference --refresh-package --reinstall-package --resolution"
    " --upgrade-group -P --upgrade-package -w --with --with-editable --with-requirements"
)
_NO_ENTRY_POINT = names("-m --module -s --script --gui-script --no-project -h --help")
_WELL_KNOWN = names(
    "accelerate adk alembic ansible ansible-playbook aws bandit basedpyright bash black cargo cat"
    " celery cmake codespell coverage curl cz dbt django-admin dmypy docker dotenv echo env fastapi"
    " flake8 flask git go gunicorn hatch hf huggingface-cli ipython isort jupyter just langgraph"
    " lint-imports ls make maturin mcp mike mise mkdocs mypy node nox npm npx pip pip-audit"
    " pip-compile playwright pnpm poe pre-commit prek ptw py.test pybabel pydoc pyinstaller pylint"
    " pyrefly pyright pytest ruff sh sphinx-apidoc sphinx-autobuild sphinx-build streamlit stubgen"
    " stubtest task tensorboard torchrun tox twine ty uv uvicorn uvx which yarn zsh"
)
_NAME = re.compile(r"[A-Za-z][\w.-]*")
_NOT_A_NAME = re.compile(r"(python|pypy)[\d.]*[tw]?|.*\.[a-z]+")
_VAGUE = USUAL_TASKS | names("api app cli client core lib py python run sdk server tool tools")
"""A name that shares one of these words with a dependency is no likelier to be its program."""


class _Request(NamedTuple):
    package: str
    extras: tuple[str, ...]
    """What `--with` and its like add to the environment."""


def _parse(_: str, arguments: list[Word]) -> list[Invocation]:
    options = dict.fromkeys(("--directory", "--project", "--package"), "")
    extras, is_run = [], False
    for option, word in split_options(arguments, _WITH_VALUE):
        if option in _NO_ENTRY_POINT:
            break
        if word is None:
            pass
        elif option == "-w" or option.startswith("--with"):
            extras.append(word.text)
        elif option:
            options[option] = word.text
        elif not is_run and word.text == "run":
            is_run = True
        elif is_run and _NAME.fullmatch(word.text) and not _NOT_A_NAME.fullmatch(word.text):
            folders = [options[key] for key in ("--directory", "--project") if options[key]]
            folder = join(*folders) if folders else ""
            request = _Request(_normal(options["--package"]), tuple(extras))
            is_aimed = bool(request.package)
            call = Invocation([word], folder, "", request, is_aimed, needs_task_file=False)
            return [] if word.text in _WELL_KNOWN else [call]
        else:
            break
    return []


class _Project:
    def __init__(self, repository: Repository, path: str, folder: str) -> None:
        self._repository = repository
        self.folder = parent(path)
        self.file = file = TomlFile(repository, path)
        self.name = _normal(str(file.table("project").get("name", "")))
        tables = [("project", "scripts"), ("project", "gui-scripts"), ("tool", "poetry", "scripts")]
        self.scripts = {
            name: file.definition(name, keys[-1]) for keys in tables for name in file.table(*keys)
        }

    def definitions(self) -> list[Definition]:
        return list(self.scripts.values())

    def judge(self, target: str, detail: Any) -> Answer:
        projects = self._workspace
        if detail.package:
            if not (chosen := [p for p in projects if p.name == detail.package]):
                return Answer(Verdict.UNKNOWN, f"no member of the workspace is {detail.package}")
            needed = chosen[0].requirements()
            projects = [*chosen, *(p for p in projects if p.name in needed)]
        for project in projects:
            if script := project.scripts.get(target):
                return Answer(Verdict.EXISTS, f"defined at {script.path}:{script.line}")
        if self._repository.exists(join(self.folder, target, "__main__.py")):
            return NOT_A_TARGET
        return self._judge_absent(_normal(target), projects, detail.extras)

    def _judge_absent(
        self, name: str, projects: list["_Project"], extras: tuple[str, ...]
    ) -> Answer:
        own = {project.name for project in self._workspace} - {""}
        packages = self._dependencies - own
        if name in packages or name in map(_normal, extras):
            return NOT_A_TARGET
        if extras:
            return Answer(Verdict.UNKNOWN, f"it may be a program of {extras[0]}")
        if source := next(filter(None, (p.other_source() for p in projects)), None):
            return Answer(Verdict.UNKNOWN, f"the build may add programs, from {source}")
        scripts = {_normal(script) for project in self._workspace for script in project.scripts}
        is_ours = is_near(name, scripts | own) or any(
            f"{name}-".startswith(f"{other}-") or other.startswith(f"{name}-")
            for other in scripts | own
        )
        # A word that the project's own names have suggests a dependency no more than the project.
        taken = {word for other in scripts | own for word in other.split("-")} if is_ours else set()
        words = set(name.split("-")[:1]) - _VAGUE - taken
        for package in sorted(packages):
            extends_it = f"{name}-".startswith(f"{package}-") and package not in taken
            if extends_it or any(
                w in package.split("-") or (w[3:] and w in package) for w in words
            ):
                return Answer(Verdict.UNKNOWN, f"it may be a program of {package}")
        reason = f"no dependency suggests it, and it is no entry point in {projects[0].file.path}"
        return Answer(Verdict.MISSING, reason, is_sure=is_ours)

    def other_source(self) -> str | None:
        """Name what gives the project programs that its tables do not list."""
        dynamic = strings(self.file.table("project").get("dynamic"))
        is_computed = not {"scripts", "gui-scripts", "entry-points"}.isdisjoint(dynamic)
        if is_computed or self.file.table("tool", "maturin").get("bindings") == "bin":
            return self.file.path
        if "script-files" in self.file.table("tool", "setuptools"):
            return self.file.path
        files = (join(self.folder, name) for name in ("setup.py", "setup.cfg"))
        return None if self.name else next(filter(self._repository.exists, files), None)

    def requirements(self) -> set[str]:
        lists = [
            self.file.table("project").get("dependencies"),
            self.file.table("tool", "uv").get("dev-dependencies"),
            *self.file.table("project", "optional-dependencies").values(),
            *self.file.table("dependency-groups").values(),
        ]
        found = (_NAME.match(text.strip()) for listed in lists for text in strings(listed))
        return {_normal(name[0]) for name in found if name}

    @functools.cached_property
    def _dependencies(self) -> set[str]:
        """Those that are declared, and those that `uv.lock` says they bring."""
        found = {name for project in self._workspace for name in project.requirements()}
        for folder in ancestors(self.folder):
            with contextlib.suppress(UnreadableError):
                lock = self._repository.read(join(folder, "uv.lock"))
                return found.union(re.findall(r'\nname = "(.+)"', lock))
        return found

    @functools.cached_property
    def _workspace(self) -> list["_Project"]:
        """This project first, and then the others that may share its environment."""
        found = [self]
        for root in self._projects(ancestors(self.folder)):
            table = root.file.table("tool", "uv", "workspace")
            members, excluded = (
                {
                    path
                    for pattern in strings(table.get(key))
                    for path in self._repository.glob(join(glob.escape(root.folder), pattern))
                }
                for key in ("members", "exclude")
            )
            group = [root, *self._projects(sorted(members - excluded))]
            if members and self.file.path in (project.file.path for project in group):
                found += group
                break
        sources = self.file.table("tool", "uv", "sources").values()
        paths = [str(s["path"]) for s in sources if isinstance(s, dict) and "path" in s]
        return [*found, *self._projects(join(self.folder, path) for path in paths)]

    def _projects(self, folders: Iterable[str]) -> Iterator["_Project"]:
        for folder in folders:
            if self._repository.exists(path := join(folder, "pyproject.toml")):
                yield _Project(self._repository, path, folder)


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


RUNNER = Runner(
    task_files=("pyproject.toml",),
    parse=_parse,
    load=_Project,
    searches_upwards=True,
    sample=re.compile(r"(?m)^\s*\[project\.(gui-)?scripts\]|\buv init\b"),
    installation=r"\b((pipx?|uv tool|brew) install|uv add) (.* )?['\"]?{name}(?![\w-])",
)
