"""The aliases of cargo, from `.cargo/config.toml` in the current folder and in those above it.

`cargo NAME` runs a built-in command, or else an alias, or else a program `cargo-NAME` that the
reader has installed. So a name is surely missing only if it looks like one of the project's own.
"""

import functools
import re
from collections.abc import Hashable

from skill_check._findings import Verdict
from skill_check._repository import Repository, ancestors, join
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
from skill_check._subjects.runners._tables import TomlFile

_BUILT_IN = names(
    "add b bench build c check clean clippy config d doc fetch fix fmt generate-lockfile help info"
    " init install locate-project login logout metadata miri new owner package pkgid publish r"
    " read-manifest remove report rm run rustc rustdoc search t test tree uninstall update vendor"
    " verify-project version yank"
)
_WELL_KNOWN = names(
    "about afl apk asm audit auditable binstall bloat bolero build-bpf build-sbf bump bundle cache"
    " careful chef codspeed component contract cov crev criterion cross cyclonedx deb deny"
    " depgraph dist dylint edit embed espflash expand flamegraph flash fuzz geiger generate"
    " generate-rpm hack hakari insta install-update instruments kani lambda leptos license"
    " llvm-cov llvm-lines machete make minimal-versions modules msrv mutants ndk nextest nm objcopy"
    " objdump outdated pgo pgrx public-api rdme readme release run-script sbom semver-checks"
    " set-version shear shuttle size smart-release sort spellcheck sqlx sweep tarpaulin tauri"
    " test-all-features test-bpf test-sbf udeps upgrade valgrind vet wasi watch wix workspaces ws"
    " xwin zigbuild"
)
_MANIFEST = re.compile(r"Cargo\.toml")


def _parse(_: str, arguments: list[Word]) -> list[Invocation]:
    folder = ""
    for option, word in split_options(arguments, {"-C", "-Z", "--color", "--config", "--explain"}):
        if option in ("--list", "-V", "--version") or (word and word.text.startswith("alias.")):
            break
        if word and option == "-C":
            folder = word.text
        elif word and not option and not word.text.startswith("+"):
            if word.text in _BUILT_IN or not re.fullmatch(r"[a-zA-Z][\w:-]*", word.text):
                break
            return [Invocation([word], folder, needs_task_file=False)]
    return []


class _Aliases:
    def __init__(self, repository: Repository, path: str, folder: str) -> None:
        self._repository = repository
        self._files: list[str] = []
        self._aliases: dict[str, Definition] = {}
        self._includes_more = False
        for place in ancestors(folder):
            files = (join(place, ".cargo", name) for name in ("config", "config.toml"))
            if found := next(filter(repository.exists, files), None):
                self._read(TomlFile(repository, found))

    def _read(self, file: TomlFile) -> None:
        self._files.append(file.path)
        self._includes_more |= "include" in file.table()
        for name in file.table("alias"):
            self._aliases.setdefault(name, file.definition(name, "alias"))

    def definitions(self) -> list[Definition]:
        return list(self._aliases.values())

    def judge(self, target: str, detail: Hashable) -> Answer:
        if alias := self._aliases.get(target):
            return Answer(Verdict.EXISTS, f"defined at {alias.path}:{alias.line}")
        if target in _WELL_KNOWN or f"cargo-{target}" in self._own_names:
            return NOT_A_TARGET
        if self._includes_more:
            return Answer(Verdict.UNKNOWN, "cargo's configuration includes other files")
        is_usual = re.split("[-_:]", target)[0] in USUAL_TASKS | _BUILT_IN
        is_ours = "xtask" in target or is_near(target, self._aliases)
        if not (is_ours or is_usual or self._aliases or target in self._own_names):
            return Answer(Verdict.UNKNOWN, f"it is no alias, but cargo-{target} may be installed")
        reason = "it is no command of cargo's, and there is no .cargo/config.toml to define it"
        if self._files:
            reason = f"no such alias in {', nor in '.join(self._files)}"
        is_ours |= bool(self._aliases) and (is_usual or target in self._own_names)
        return Answer(Verdict.MISSING, reason, is_sure=is_ours)

    @functools.cached_property
    def _own_names(self) -> set[str]:
        """The names of the repository's crates and of their programs."""
        found: set[str] = set()
        for path in self._repository.files(_MANIFEST):
            found.update(re.findall(r'(?m)^name *= *"(.+)"', self._repository.read_if_there(path)))
        return found


RUNNER = Runner(
    task_files=(".cargo/config", ".cargo/config.toml", "Cargo.toml"),
    parse=_parse,
    load=_Aliases,
    searches_upwards=True,
    sample=re.compile(r"(?m)^\s*\[alias\]"),
    installation=r"\bcargo-{name}(?![\w-])",
)
